import type { ValueCodec } from '../values/codec.js';
import { assemble, type Decode, type Format } from './format.js';

/** Members in their canonical encoding. */
export class SetContent {
  readonly texts: Set<string> = new Set<string>();
  bytes: number = 0;
  /** How many more members Redis has, when only a part was read. */
  unread: number = 0;
  private oldest: Iterator<string> | undefined;
  private deletedSincePop: number = 0;

  get count(): number {
    return this.texts.size + this.unread;
  }

  add(text: string): boolean {
    if (this.texts.has(text)) return false;
    this.texts.add(text);
    this.bytes += Buffer.byteLength(text);
    return true;
  }

  delete(text: string): boolean {
    if (!this.texts.delete(text)) return false;
    this.bytes -= Buffer.byteLength(text);
    // An iterator that stands still keeps every table that the set has outgrown.
    if (++this.deletedSincePop > this.texts.size) this.oldest = undefined;
    return true;
  }

  /** Removes the oldest members. The iterator is kept, since a new one would walk over all that were deleted. */
  pop(count: number): string[] {
    const popped: string[] = [];
    while (popped.length < count && this.texts.size > 0) {
      const text = (this.oldest ??= this.texts.values()).next().value as string;
      this.deletedSincePop = 0;
      this.delete(text);
      popped.push(text);
    }
    return popped;
  }
}

export class SetFormat implements Format<SetContent> {
  constructor(
    private readonly codec: ValueCodec,
    private readonly decodeText: Decode,
  ) {}

  encode(members: unknown): SetContent {
    return this.fromRedis(
      '',
      Array.from(members as Iterable<unknown>, (member) => this.encodeMember(member)),
      0,
    );
  }

  encodeMember(member: unknown): string {
    return this.codec.encodeCanonical(member);
  }

  decode(content: SetContent): unknown {
    return assemble(Array.from(content.texts, this.decodeText), (members) => members);
  }

  /** For a member that has left the set, and so belongs to one caller. */
  decodeMember(text: string): unknown {
    return this.codec.decode(text);
  }

  partsOf(members: unknown): unknown[] {
    return members as unknown[];
  }

  remainderOf(content: SetContent): SetContent {
    return content;
  }

  isWhole(): boolean {
    return true;
  }

  bytesOf(content: SetContent): number {
    return content.bytes;
  }

  payloadOf(): string {
    return '';
  }

  itemsOf(content: SetContent): string[] {
    return [...content.texts];
  }

  fromRedis(_payload: string, members: readonly string[], count: number): SetContent {
    const content = new SetContent();
    for (const text of members) content.add(text);
    content.unread = Math.max(0, count - content.texts.size);
    return content;
  }
}
