import { CacheValueError } from '../errors.js';
import { SEPARATOR } from '../redis/scripts/assembly.js';
import type { ValueCodec } from '../values/codec.js';
import { MAX_VALUE_BYTES } from '../values/format.js';
import { decodeName, encodeName } from '../values/keys.js';
import { assemble, type Decode, type Format } from './format.js';

/** No encoded field name holds a control character, so no field can be taken for the header or the metadata. */
export const METADATA_FIELD: string = '\x1e';

/** `partial`: a merge made it from nothing. `null`: a loader's `null`, kept under `nullTtl`. */
export const HashState = { whole: 'w', partial: 'p', null: 'n' } as const;

/** Encoded values by encoded field name, the metadata among them. */
export class HashContent {
  readonly texts: Map<string, string> = new Map<string, string>();
  /** The fields that have been read one by one. */
  decoded: Map<string, unknown> | undefined;
  bytes: number = 0;

  constructor(readonly state: string) {}

  set(field: string, text: string): void {
    this.delete(field);
    this.texts.set(field, text);
    this.bytes += Buffer.byteLength(field) + Buffer.byteLength(text);
  }

  delete(field: string): void {
    const text = this.texts.get(field);
    if (text === undefined) return;
    this.texts.delete(field);
    this.decoded?.delete(field);
    this.bytes -= Buffer.byteLength(field) + Buffer.byteLength(text);
  }
}

export class HashFormat implements Format<HashContent> {
  constructor(
    private readonly codec: ValueCodec,
    private readonly decodeText: Decode,
  ) {}

  encode(fields: unknown): HashContent {
    if (fields === null) return new HashContent(HashState.null);
    if (!isPlainObject(fields)) {
      throw new CacheValueError('The fields of a hash must be a plain object. Use Object.fromEntries for a Map.');
    }
    const content = new HashContent(HashState.whole);
    for (const name of Object.keys(fields)) {
      content.set(encodeName(name, 'field name'), this.encodeField(name, fields[name]));
      if (content.bytes > MAX_VALUE_BYTES) throw new CacheValueError('One write of a hash may take at most 32 MiB.');
    }
    return content;
  }

  encodeMetadata(metadata: unknown): string {
    if (!isPlainObject(metadata)) throw new CacheValueError('The metadata of a hash must be a plain object.');
    return this.codec.encode(metadata);
  }

  decode(content: HashContent): unknown {
    if (content.state === HashState.null) return null;
    const fields = [...content.texts.keys()].filter((field) => field !== METADATA_FIELD);
    const values = fields.map((field) => this.decodeText(content.texts.get(field) as string));
    return recordOf(fields, values);
  }

  /** One field or the metadata, shared or as a `Copier`. Throws when it is corrupt. */
  decodeField(content: HashContent, field: string): unknown {
    const text = content.texts.get(field);
    if (text === undefined) return undefined;
    const decoded = (content.decoded ??= new Map<string, unknown>());
    if (!decoded.has(field)) decoded.set(field, this.decodeText(text));
    return decoded.get(field);
  }

  partsOf(fields: unknown): unknown[] {
    return Object.values(fields ?? {});
  }

  remainderOf(content: HashContent): HashContent {
    return content;
  }

  isWhole(content: HashContent): boolean {
    return content.state !== HashState.partial;
  }

  bytesOf(content: HashContent): number {
    return content.bytes;
  }

  payloadOf(content: HashContent): string {
    return content.state;
  }

  itemsOf(content: HashContent): string[] {
    const items: string[] = [];
    for (const [field, text] of content.texts) items.push(field, text);
    return items;
  }

  fromRedis(state: string, items: readonly string[]): HashContent {
    const content = new HashContent(state);
    for (let index = 0; index < items.length; index += 2) {
      if (items[index] !== SEPARATOR) content.set(items[index] as string, items[index + 1] as string);
    }
    return content;
  }

  private encodeField(name: string, value: unknown): string {
    try {
      return this.codec.encode(value);
    } catch (error) {
      const field = JSON.stringify(name.slice(0, 100));
      throw new CacheValueError(`In the field ${field}: ${(error as Error).message}`, { cause: error });
    }
  }
}

/** `Object.fromEntries` defines its properties, so a field named `__proto__` is a field like any other. */
export function recordOf(fields: readonly string[], values: readonly unknown[]): unknown {
  const names = fields.map(decodeName);
  return assemble(values, (parts) => Object.fromEntries(names.map((name, index) => [name, parts[index]])));
}

/** True for the plain objects of any realm. */
function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}
