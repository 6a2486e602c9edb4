import type { Admission } from '../coherence/admission.js';
import { CacheArgumentError } from '../errors.js';
import { type Copy, expirationIn, unshare, valueIn } from '../local/copy.js';
import { HashItem, Items } from '../local/items.js';
import { type CallOptions, listOf, parseCallOptions, WRITE_OPTIONS } from '../options/call-options.js';
import { Unconfirmed } from '../reporting/unconfirmed.js';
import { type CacheKey, encodeKey, encodeName } from '../values/keys.js';
import type {
  HashCache,
  HashEntry,
  HashFields,
  HashMetadata,
  HashWriteOptions,
  Loader,
  LoadOptions,
} from './cache.interface.js';
import { orMiss } from './core-cache.js';
import { type HashFormat, recordOf } from './formats.js';
import { LoadingCache, type LoadingPaths } from './loading-cache.js';

const HASH_OPTIONS = [...WRITE_OPTIONS, 'mode', 'metadata'];

export class CoreHashCache<T> extends LoadingCache implements HashCache<T> {
  readonly kind = 'hash' as const;

  constructor(
    paths: LoadingPaths,
    private readonly format: HashFormat,
    private readonly admission: Admission,
  ) {
    super(paths);
  }

  get(key: CacheKey): Promise<HashFields<T> | undefined> {
    const copy = withFields(this.reads.hit(key));
    return (copy ? this.reads.answer(copy) : this.read(key)) as Promise<HashFields<T> | undefined>;
  }

  getOrAdd<Loaded extends HashFields<T> | null | undefined = HashFields<T>>(
    key: CacheKey,
    loader: Loader<Loaded>,
    options?: LoadOptions<NonNullable<Loaded>>,
  ): Promise<HashFields<T> | Loaded> {
    const isAudited = this.isAudited();
    const copy = isAudited ? undefined : this.reads.hitForLoader(key);
    const isHit = copy && this.admission.isWhole(copy);
    return (isHit ? this.reads.answer(copy) : this.readOrLoad(key, loader, options, isAudited)) as Promise<
      HashFields<T> | Loaded
    >;
  }

  async getEntry(key: CacheKey): Promise<HashEntry<T> | undefined> {
    return this.find(encodeKey(key), undefined, (copy) => ({
      value: copy.take() as HashFields<T>,
      expiresAt: this.time.dateOf(copy.expiresAt),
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
    return this.find(encodeKey(key), [HashItem.metadata], (copy) => this.metadataOf(copy));
  }

  async set(key: CacheKey, fields: HashFields<T>, options?: HashWriteOptions): Promise<boolean> {
    const id = encodeKey(key);
    const checked = parseCallOptions(options, HASH_OPTIONS);
    const mode: unknown = options?.mode ?? 'replace';
    if (mode !== 'replace' && mode !== 'merge') throw new CacheArgumentError(`mode must be 'replace' or 'merge'.`);
    if (fields === null) throw new CacheArgumentError('The fields of a hash must be a plain object, not null.');
    return this.monitor.traceCall('set', 1, () => {
      try {
        const items = this.format.encode(fields);
        if (options?.metadata) items.set(HashItem.metadata, this.format.encodeMetadata(options.metadata));
        return mode === 'merge' ? this.merge(id, items, checked) : this.writes.put(id, items, checked);
      } catch (error) {
        return this.refuse(id, fields, error);
      }
    });
  }

  async removeFields(key: CacheKey, fields: Iterable<string>): Promise<boolean> {
    const id = encodeKey(key);
    const remove = listOf(fields, 'fields').map(encodeField);
    if (remove.length === 0) return true;
    return !(
      (await this.monitor.traceCall('removeFields', 1, () => this.writes.edit(id, { remove }))) instanceof Unconfirmed
    );
  }

  async setMetadata(key: CacheKey, metadata: HashMetadata): Promise<boolean> {
    const id = encodeKey(key);
    const put = new Items();
    put.set(HashItem.metadata, this.format.encodeMetadata(metadata));
    return (await this.monitor.traceCall('setMetadata', 1, () => this.writes.edit(id, { put }))) === 1;
  }

  protected findExpiration(id: string): Promise<number | undefined> {
    return this.find(id, [], expirationIn);
  }

  private async find<Result>(
    id: string,
    wanted: readonly string[] | undefined,
    pick: (copy: Copy) => Result,
  ): Promise<Result | undefined> {
    return orMiss(await this.reads.find(id, wanted, (copy) => withFields(copy) && pick(copy)));
  }

  private async read(key: CacheKey): Promise<unknown> {
    return this.find(encodeKey(key), undefined, valueIn);
  }

  /** One decoded value for each field, or `undefined` for a miss. */
  private readFields(id: string, fields: readonly string[]): Promise<unknown[] | undefined> {
    return this.find(id, fields, (copy) => {
      const values = this.decodeFields(copy, fields);
      return values && this.admission.check(copy, values);
    }) as Promise<unknown[] | undefined>;
  }

  private metadataOf(copy: Copy): HashMetadata | undefined {
    return unshare(this.decodeFields(copy, [HashItem.metadata])?.[0]) as HashMetadata | undefined;
  }

  private decodeFields(copy: Copy, fields: readonly string[]): unknown[] | undefined {
    try {
      return fields.map((field) => this.format.decodeField(copy.content as Items, field));
    } catch (error) {
      return this.admission.reject(copy, error);
    }
  }

  private async merge(id: string, put: Items, options: CallOptions): Promise<boolean> {
    put.delete(HashItem.whole);
    return (await this.writes.edit(id, { put, tags: options.tags, creates: true }, options)) === 1;
  }
}

/** A loader's `null` answers `getOrAdd`, and is a miss for everything else. */
function withFields(copy: Copy | undefined): Copy | undefined {
  return (copy?.content as Items | undefined)?.texts.has(HashItem.null) ? undefined : copy;
}

function encodeField(field: unknown): string {
  return encodeName(field, 'field name');
}
