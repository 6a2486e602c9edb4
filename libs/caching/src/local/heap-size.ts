import type { Content, Entry } from './entry.js';

/** A copy, its place in the index and the queues, and its settled promise. */
const BYTES_PER_COPY = 256;
/** An item's two strings and its places in the map of texts and in the decoded whole. */
const BYTES_PER_ITEM = 96;
const WINDOW = 64;
const MOST_WINDOWS = 32;

/** What each character of JSON adds to its own byte, once it is decoded. A property's name is shared, so `:` takes off. */
const STRUCTURE = new Int8Array(128);
for (const [character, bytes] of Object.entries({ '{': 32, '[': 48, ',': 8, '"': 4, ':': -14 }))
  STRUCTURE[character.charCodeAt(0)] = bytes;

/** Estimates the heap that a decoded copy takes. */
export function heapSizeOf(id: string, content: Content, marks?: Pick<Entry, 'tags' | 'sources'>): number {
  const size = typeof content === 'string' ? decodedSize(content) : 2 * content.bytes + BYTES_PER_ITEM * content.count;
  return BYTES_PER_COPY + id.length + size + (marks ? sizeOfMarks(marks.tags) + sizeOfMarks(marks.sources) : 0);
}

/** Each with its place in an index. A character may take two bytes. */
function sizeOfMarks(marks: readonly string[]): number {
  return marks.reduce((sum, mark) => sum + 2 * (BYTES_PER_ITEM + mark.length), 0);
}

/** It looks at a few evenly spread windows of the text, so that a large value costs little more than a small one. */
function decodedSize(text: string): number {
  const windows = Math.min(text.length >> 9, MOST_WINDOWS);
  // Beside the copy itself, this is near enough for a short text of any shape.
  if (windows === 0) return 2 * text.length;
  let [structure, characters] = [0, 0];
  for (let window = 0; window < windows; window++) {
    const start = Math.floor(((text.length - WINDOW) * (window + 0.5)) / windows);
    for (let at = start; at < start + WINDOW; at++) {
      const character = text.charCodeAt(at);
      characters |= character;
      if (character < STRUCTURE.length) structure += STRUCTURE[character] as number;
    }
  }
  // One character beyond Latin-1 makes a string take two bytes for each.
  const bytes = characters > 0xff ? 2 * text.length : text.length;
  return text.startsWith('"') ? bytes : bytes + Math.max(0, Math.round((structure * text.length) / (windows * WINDOW)));
}
