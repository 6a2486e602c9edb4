import type { ValueCodec } from '../values/codec.js';
import type { Decode, Format } from './format.js';

/** A value is its encoded text. */
export class ValueFormat implements Format<string> {
  constructor(
    private readonly codec: ValueCodec,
    readonly decode: Decode,
  ) {}

  encode(value: unknown): string {
    return this.codec.encode(value);
  }

  partsOf(value: unknown): unknown[] {
    return [value];
  }

  remainderOf(): string {
    return '';
  }

  isWhole(): boolean {
    return true;
  }

  bytesOf(text: string): number {
    return Buffer.byteLength(text);
  }

  payloadOf(text: string): string {
    return text;
  }

  itemsOf(): undefined {
    return undefined;
  }

  fromRedis(payload: string): string {
    return payload;
  }
}
