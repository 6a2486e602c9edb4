/** Names one entry of a stream. */
export interface Position {
  readonly id: string;
  /** The batch that wrote it. A stream that is created anew can repeat an ID, but never this. */
  readonly from: string;
}

export interface StreamEntry extends Position {
  /** `undefined` for an entry that this version did not write and cannot read. */
  readonly data: string | undefined;
}

export const STREAM_FORMAT: string = '1';

const LARGEST_SEQUENCE = 2n ** 64n - 1n;

/** Scripts write a position as `<id> <from>`. */
export function parsePosition(text: string): Position {
  const space = text.indexOf(' ');
  return { id: text.slice(0, space), from: text.slice(space + 1) };
}

export function parseEntry([id, fields]: [string, string[]]): StreamEntry {
  const known = fields[0] === 'format' && fields[1] === STREAM_FORMAT;
  return { id, from: fields[3] ?? '', data: known ? fields[5] : undefined };
}

export function isLater(id: string, than: string): boolean {
  const [time, sequence] = split(id);
  const [otherTime, otherSequence] = split(than);
  return time === otherTime ? sequence > otherSequence : time > otherTime;
}

/** `XREAD` starts after an ID, so reading from this one includes the entry itself. */
export function idBefore(id: string): string {
  const [time, sequence] = split(id);
  if (sequence > 0n) return `${time}-${sequence - 1n}`;
  return time > 0n ? `${time - 1n}-${LARGEST_SEQUENCE}` : id;
}

function split(id: string): [time: bigint, sequence: bigint] {
  return id.split('-').map(BigInt) as [bigint, bigint];
}
