/** Names one entry of a stream. */
export interface Position {
  readonly id: string;
  /** `<token>:<serial>` of the script that wrote it. A stream that is created anew can repeat an ID, but never this. */
  readonly from: string;
}

export interface StreamEntry extends Position {
  /** `undefined` for an entry that this version cannot read. */
  readonly data: string | undefined;
}

const LARGEST_SEQUENCE = '18446744073709551615';

/** Scripts write a position as `<id> <from>`. */
export function parsePosition(text: string): Position {
  const space = text.indexOf(' ');
  return { id: text.slice(0, space), from: text.slice(space + 1) };
}

export function parseEntry([id, fields]: [string, string[]], format: string): StreamEntry {
  const known = fields[0] === 'format' && fields[1] === format;
  return { id, from: fields[3] ?? '', data: known ? fields[5] : undefined };
}

/** How many scripts its partition had run, or `NaN`. */
export function serialOf({ from }: Position): number {
  return from.includes(':') ? Number(from.slice(from.indexOf(':') + 1)) : NaN;
}

/** By the server's clock. */
export function timeOf(id: string): number {
  return Number.parseInt(id);
}

export function isLater(id: string, than: string): boolean {
  return (timeOf(id) - timeOf(than) || sequenceOf(id) - sequenceOf(than)) > 0;
}

/** `XREAD` starts after an ID, so reading from this one includes the entry itself. */
export function idBefore(id: string): string {
  const [time, sequence] = id.split('-').map(BigInt) as [bigint, bigint];
  if (sequence > 0n) return `${time}-${sequence - 1n}`;
  return time > 0n ? `${time - 1n}-${LARGEST_SEQUENCE}` : id;
}

function sequenceOf(id: string): number {
  return Number(id.slice(id.indexOf('-') + 1));
}
