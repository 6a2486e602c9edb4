import { type Position, STREAM_FORMAT, type StreamEntry } from '../redis/position.js';

export interface Ring extends StreamEntry {
  readonly previous: Position;
}

const HEADER = new RegExp(String.raw`^${STREAM_FORMAT}\n(\d{1,19}-\d{1,19}) (\S+)\n(\d{1,19}-\d{1,19}) (\S+)\n`);

/** The entry that a ring carries. Any other message on the channel only says that there is something to read. */
export function parseRing(text: string): Ring | undefined {
  const match = HEADER.exec(text) as [string, string, string, string, string] | null;
  if (!match) return undefined;
  const [header, previousId, previousFrom, id, from] = match;
  return { previous: { id: previousId, from: previousFrom }, id, from, data: text.slice(header.length) };
}
