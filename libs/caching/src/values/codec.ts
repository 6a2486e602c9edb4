import { CacheValueError } from '../errors.js';
import { CanonicalEncoder } from './canonical-encoder.js';
import { type CacheClass, ListedClasses } from './classes.js';
import { Decoder, malformed, PlainDecoder } from './decoder.js';
import type { Encoder } from './encoder.js';
import { MARKER, MAX_VALUE_BYTES } from './format.js';
import { Copier, freezeGraph, freezeJson, freezeValue, thaw } from './freezing.js';
import { GraphEncoder } from './graph-encoder.js';
import { learnedClasses } from './learned-classes.js';
import { Refusal, tooLarge } from './refusal.js';

export { Copier } from './freezing.js';
export { UnlearnedClassError } from './learned-classes.js';

const HOLDS_INSTANCE = /\["~(learned|custom|adapted)"/;
/** An empty page is no longer than this, and holds no text but names and tags. */
const LONGEST_EMPTY_PAGE = 256;
const HOLDS_TEXT = /[:,[]"[^~"][^"]*"[,\]}]/;

/** Turns values into text and back. Every failure is a `CacheValueError`. */
export class ValueCodec {
  private readonly classes: ListedClasses;
  private hasCopiedInstances: boolean = false;

  constructor(classes: readonly CacheClass[] = []) {
    this.classes = new ListedClasses(classes);
  }

  /** Non-empty, well-formed Unicode with no character below U+0020. */
  encode(value: unknown): string {
    return write(value, new GraphEncoder(this.classes, true));
  }

  /** As `encode`, but it refuses a class that is not listed. For text whose reader has no load to learn from. */
  encodeListed(value: unknown): string {
    return write(value, new GraphEncoder(this.classes, false));
  }

  /** As `encodeListed`, but the same text for the same content, whatever the order of properties, entries and members. */
  encodeCanonical(value: unknown): string {
    return write(value, new CanonicalEncoder(this.classes));
  }

  /** A value that belongs to the caller alone. */
  decode(text: string): unknown {
    return this.read(text, false);
  }

  /** A deeply frozen value for all callers, or a `Copier` when part of it cannot be frozen. */
  decodeShared(text: string): unknown {
    const value = this.read(text, true);
    if (!(value instanceof Copier)) return this.mayLackInstances(text) ? new Copier(() => thaw(value)) : value;
    this.hasCopiedInstances ||= HOLDS_INSTANCE.test(text);
    return value;
  }

  /** For comparing two texts that `encode` has written. */
  decodePlain(text: string): unknown {
    return text.startsWith(MARKER)
      ? new PlainDecoder(this.classes).fromJson(JSON.parse(text.slice(1)))
      : JSON.parse(text);
  }

  close(): void {
    learnedClasses.release(this.classes);
  }

  /** Code that may change a list of entities must not fail on the day that the list is empty. */
  private mayLackInstances(text: string): boolean {
    if (this.hasCopiedInstances) return text.includes('[]');
    return text.length <= LONGEST_EMPTY_PAGE && text.includes('[]') && !HOLDS_TEXT.test(text);
  }

  private read(text: string, shared: boolean): unknown {
    try {
      if (!text.startsWith(MARKER)) return shared ? freezeJson(JSON.parse(text)) : JSON.parse(text);
      const json: unknown = JSON.parse(text.slice(1));
      const decoder = new Decoder(this.classes);
      const value = decoder.fromJson(json);
      if (value === undefined) throw malformed();
      if (!shared) return value;
      if (!decoder.freezable) return this.copier(json, value);
      return decoder.hasSharedParts ? freezeGraph(value as object) : freezeValue(value);
    } catch (error) {
      throw error instanceof CacheValueError ? error : malformed({ cause: error });
    }
  }

  /** The first value showed that the text can be decoded, and is then somebody's to have. */
  private copier(json: unknown, first: unknown): Copier {
    return new Copier(() => {
      const value = first ?? new Decoder(this.classes).fromJson(json);
      first = undefined;
      return value;
    });
  }
}

function write(value: unknown, encoder: Encoder): string {
  if (value === undefined) {
    throw new CacheValueError('Cannot cache undefined, which stands for a miss. Cache null, or remove the key.');
  }
  try {
    const json = JSON.stringify(encoder.encode(value));
    const text = encoder.tagged ? MARKER + json : json;
    // No UTF-16 unit takes more than three bytes, so most values need no counting.
    if (text.length > MAX_VALUE_BYTES / 3 && Buffer.byteLength(text) > MAX_VALUE_BYTES) throw tooLarge();
    return text;
  } catch (error) {
    throw Refusal.from(error).toValueError();
  }
}
