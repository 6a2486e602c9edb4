import type { StandardSchemaV1 } from '@standard-schema/spec';
import { CacheArgumentError } from '../errors.js';
import { Unconfirmed } from '../redis/failures.js';
import { Operations } from '../redis/scripts/operations.js';
import type { ValueCodec } from '../values/codec.js';
import { type CacheKey, encodeKey, encodeName, MOST_TAGS } from '../values/keys.js';
import { satisfies } from '../values/schema.js';
import type {
  HashCache,
  HashEntry,
  HashFields,
  HashMetadata,
  HashWriteOptions,
  Loader,
  LoadOptions,
} from './cache.interface.js';
import { type CallOptions, listOf, parseCallOptions, tooManyTags, WRITE_OPTIONS } from './call-options.js';
import { type Copy, expirationIn, unshare, valueIn } from './copy.js';
import { orMiss } from './core-cache.js';
import { decoderOf } from './format.js';
import { HashContent, HashFormat, HashState, METADATA_FIELD, recordOf } from './hash-format.js';
import { writeLife, writeTags } from './header.js';
import { LoadingCache } from './loading-cache.js';
import { chunksOf } from './chunks.js';
import type { Blueprint } from './tiers.js';
import { type Change, entryOf } from './writer.js';

const HASH_OPTIONS = [...WRITE_OPTIONS, 'mode', 'metadata'];

type HashCopy = Copy<HashContent>;

export class CoreHashCache<T> extends LoadingCache<HashContent> implements HashCache<T> {
  readonly kind = 'hash' as const;
  private readonly format: HashFormat;

  constructor(blueprint: Blueprint, codec: ValueCodec) {
    const format = new HashFormat(codec, decoderOf(codec, blueprint.policy));
    super(blueprint, format);
    this.format = format;
  }

  get(key: CacheKey): Promise<HashFields<T> | undefined> {
    const copy = withFields(this.reader.hit(key));
    return (copy ? this.reader.answer(copy) : this.read(key)) as Promise<HashFields<T> | undefined>;
  }

  getOrAdd<Loaded extends HashFields<T> | null | undefined = HashFields<T>>(
    key: CacheKey,
    loader: Loader<Loaded>,
    options?: LoadOptions<NonNullable<Loaded>>,
  ): Promise<HashFields<T> | Loaded> {
    const copy = this.reader.hit(key);
    const isHit = copy && this.format.isWhole(copy.content);
    return (isHit ? this.reader.answer(copy) : this.readOrLoad(key, loader, options)) as Promise<
      HashFields<T> | Loaded
    >;
  }

  async getEntry(key: CacheKey): Promise<HashEntry<T> | undefined> {
    return this.find(encodeKey(key), undefined, (copy) => ({
      value: copy.take() as HashFields<T>,
      expiresAt: copy.expiresAt,
      metadata: this.metadataOf(copy),
    }));
  }

  async getField(key: CacheKey, field: string): Promise<T | undefined> {
    const values = await this.readFields(encodeKey(key), [encodeField(field)]);
    return unshare(values?.[0]) as T | undefined;
  }

  async getFields(key: CacheKey, fields: Iterable<string>): Promise<HashFields<T> | undefined> {
    const id = encodeKey(key);
    const wanted = listOf(fields, 'fields').map(encodeField);
    const values = await this.readFields(id, wanted);
    if (!values) return undefined;
    const present = wanted.filter((_, index) => values[index] !== undefined);
    const record = recordOf(
      present,
      values.filter((value) => value !== undefined),
    );
    return unshare(record) as HashFields<T>;
  }

  async getMetadata(key: CacheKey): Promise<HashMetadata | undefined> {
    return this.find(encodeKey(key), [METADATA_FIELD], (copy) => this.metadataOf(copy));
  }

  async set(key: CacheKey, fields: HashFields<T>, options?: HashWriteOptions): Promise<boolean> {
    const id = encodeKey(key);
    const checked = parseCallOptions(options, HASH_OPTIONS);
    const mode: unknown = options?.mode ?? 'replace';
    if (mode !== 'replace' && mode !== 'merge') throw new CacheArgumentError(`mode must be 'replace' or 'merge'.`);
    if (fields === null) throw new CacheArgumentError('The fields of a hash must be a plain object, not null.');
    const encode = (): HashContent => {
      const content = this.format.encode(fields);
      if (options?.metadata) content.set(METADATA_FIELD, this.format.encodeMetadata(options.metadata));
      return content;
    };
    const store = (_: string, content: HashContent): Promise<boolean> =>
      mode === 'merge' ? this.merge(id, content, checked) : this.writer.put(id, content, checked);
    return this.traced('set', 1, () => this.write(id, fields, checked, encode, store));
  }

  async removeFields(key: CacheKey, fields: Iterable<string>): Promise<boolean> {
    const id = encodeKey(key);
    const names = listOf(fields, 'fields').map(encodeField);
    if (names.length === 0) return true;
    return this.amend(id, {
      operation: Operations.removeFields,
      calls: () => chunksOf(names),
      inMemory: (found, now) => {
        const copy = withFields(found);
        for (const name of names) copy?.content.delete(name);
        return { reply: 1, entry: copy && entryOf(copy, now) };
      },
    });
  }

  async setMetadata(key: CacheKey, metadata: HashMetadata): Promise<boolean> {
    const id = encodeKey(key);
    const text = this.format.encodeMetadata(metadata);
    return this.amend(id, {
      operation: Operations.setMetadata,
      calls: () => [[text]],
      inMemory: (found, now) => {
        const copy = withFields(found);
        copy?.content.set(METADATA_FIELD, text);
        return { reply: Number(!!copy), entry: copy && entryOf(copy, now) };
      },
    });
  }

  protected findExpiration(id: string): Promise<number | undefined> {
    return this.find(id, [], expirationIn);
  }

  private async find<Result>(
    id: string,
    wanted: readonly string[] | undefined,
    pick: (copy: HashCopy) => Result,
  ): Promise<Result | undefined> {
    return orMiss(await this.reader.find(id, wanted, (copy) => withFields(copy) && pick(copy)));
  }

  private async read(key: CacheKey): Promise<unknown> {
    return this.find(encodeKey(key), undefined, valueIn);
  }

  /** One decoded value for each field, or `undefined` for a miss. */
  private readFields(id: string, fields: readonly string[]): Promise<unknown[] | undefined> {
    const { schema } = this.tiers;
    return this.find(id, fields, (copy) => {
      const values = this.decodeFields(copy, fields);
      return values && schema ? this.checked(copy, values, schema) : values;
    }) as Promise<unknown[] | undefined>;
  }

  private async checked(copy: HashCopy, values: unknown[], schema: StandardSchemaV1): Promise<unknown[] | undefined> {
    if (await satisfies(schema, values.filter((value) => value !== undefined).map(unshare))) return values;
    this.reader.reject(copy);
    return undefined;
  }

  private metadataOf(copy: HashCopy): HashMetadata | undefined {
    return unshare(this.decodeFields(copy, [METADATA_FIELD])?.[0]) as HashMetadata | undefined;
  }

  private decodeFields(copy: HashCopy, fields: readonly string[]): unknown[] | undefined {
    try {
      return fields.map((field) => this.format.decodeField(copy.content, field));
    } catch {
      this.reader.reject(copy);
      return undefined;
    }
  }

  private async merge(id: string, added: HashContent, options: CallOptions): Promise<boolean> {
    const { ttl, life } = this.tiers.lifetimes.ofWrite(options, this.tiers.time.now());
    if (ttl <= 0 || !this.tiers.enabled) return this.writer.remove(id);
    const replies = await this.writer.change(id, {
      operation: Operations.merge,
      calls: (redis) => {
        const header = [redis.lifetimeOf(ttl), redis.grace, writeTags(options.tags), writeLife(life)];
        const chunks = chunksOf(this.format.itemsOf(added));
        return chunks.length === 0 ? [header] : chunks.map((chunk) => [...header, ...chunk]);
      },
      inMemory: (found, now) => {
        const copy = withFields(found);
        const tags = [...new Set([...(copy?.tags ?? []), ...options.tags])];
        if (tags.length > MOST_TAGS) return { reply: 0, entry: copy && entryOf(copy, now) };
        const content = copy?.content ?? new HashContent(HashState.partial);
        for (const [field, text] of added.texts) content.set(field, text);
        return { reply: 1, entry: { content, ttl, tags, life } };
      },
    });
    if (replies.includes(0)) throw tooManyTags();
    return !replies.some((reply) => reply instanceof Unconfirmed);
  }

  private amend(id: string, change: Change<HashContent>): Promise<boolean> {
    return this.traced(change.operation.name, 1, async () => {
      if (!this.tiers.enabled) return this.writer.remove(id);
      return (await this.writer.change(id, change)).every((reply) => reply === 1);
    });
  }
}

/** A loader's `null` answers `getOrAdd`, and is a miss for everything else. */
function withFields(copy: HashCopy | undefined): HashCopy | undefined {
  return copy?.content.state === HashState.null ? undefined : copy;
}

function encodeField(field: unknown): string {
  return encodeName(field, 'field name');
}
