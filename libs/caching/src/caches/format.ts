import type { ResolvedPolicy } from '../options/settings.js';
import { Copier, type ValueCodec } from '../values/codec.js';

/** How one kind of cache holds what it stores. `Content` is the encoded form, as L1 keeps it. */
export interface Format<Content> {
  /** Throws `CacheValueError`. */
  encode(value: unknown): Content;
  /** A value that callers can share, or a `Copier`. Throws when the content is corrupt. */
  decode(content: Content): unknown;
  /** The parts of a decoded value that the cache's schema applies to. */
  partsOf(value: unknown): Iterable<unknown>;
  /** What L1 still needs of the content once it has been decoded. */
  remainderOf(content: Content): Content;
  /** Whether `getOrAdd` may answer with it. */
  isWhole(content: Content): boolean;
  bytesOf(content: Content): number;
  /** What follows the header in Redis. */
  payloadOf(content: Content): string;
  /** The fields and values of a hash, in turn. */
  itemsOf(content: Content): string[] | undefined;
  /** `count` is the size of the key in Redis, of which `items` may be a part. */
  fromRedis(payload: string, items: readonly string[], count: number): Content;
}

export type Decode = (text: string) => unknown;

/** Decodes as the policy's `values` says. */
export function decoderOf(codec: ValueCodec, { values }: ResolvedPolicy): Decode {
  if (values === 'frozen') return (text) => codec.decodeShared(text);
  return (text) => {
    // The first value shows that the text can be decoded, and is then somebody's to have.
    const spare = [codec.decode(text)];
    return new Copier(() => (spare.length > 0 ? spare.pop() : codec.decode(text)));
  };
}

/** Builds one value from decoded parts: frozen if all can be shared, and otherwise anew for each caller. */
export function assemble<Whole extends object>(parts: readonly unknown[], build: (parts: unknown[]) => Whole): unknown {
  if (parts.length > 0 && !parts.some((part) => part instanceof Copier)) return Object.freeze(build([...parts]));
  return new Copier(() => build(parts.map((part) => (part instanceof Copier ? part.take() : part))));
}
