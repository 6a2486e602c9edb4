import type { StandardSchemaV1 } from '@standard-schema/spec';
import { CacheValueError } from '../errors.js';
import { type Copy, UNOPENED, unshare } from '../local/copy.js';
import type { Content } from '../local/entry.js';
import type { LocalTier } from '../local/local-tier.js';
import type { ResolvedPolicy } from '../options/settings.js';
import type { Monitor } from '../reporting/monitor.js';
import { type EntryStore, type Found, isEntry, type StoredEntry } from '../store/entry-store.js';
import { UnlearnedClassError } from '../values/codec.js';
import { satisfies } from '../values/schema.js';
import type { Changes } from './changes.js';
import type { Evidence } from './evidence.js';
import type { Format } from './format.js';

/** A promise only where there is something to wait for, since most reads have not. */
export type Soon<T> = T | Promise<T>;

/** Decides, for every kind and provider, whether what a store has returned may be served, and kept in L1. */
export class Admission {
  readonly keepsCopies: boolean;

  private readonly owingNothing: WeakSet<Copy> = new WeakSet();

  constructor(
    private readonly store: EntryStore,
    private readonly local: LocalTier,
    private readonly changes: Changes,
    private readonly format: Format,
    private readonly schema: StandardSchemaV1 | undefined,
    private readonly policy: ResolvedPolicy,
    private readonly monitor: Monitor,
  ) {
    this.keepsCopies = policy.provider === 'multilayer' || !store.isShared;
  }

  /** A copy of the entry if it is within its lifetime plus `grace`, and each of its marks stands. They join the evidence. */
  accept(evidence: Evidence, entry: Found, grace: number = 0): Soon<Copy | undefined> {
    if (!isEntry(entry) || entry.lifetime + grace <= 0) return undefined;
    evidence.setTags(entry.tags);
    if (!entry.unverified && entry.sources.length === 0) return this.adopt(evidence, entry);
    const { sourcesStarting, log } = this.changes;
    if (sourcesStarting) return sourcesStarting.then(() => this.accept(evidence, entry, grace));
    if (log.isAnyUnsettled(entry.sources)) return undefined;
    // The store answers for the sources up to now, and the log from now on.
    const sources = (evidence.sources = this.changes.openSources(1));
    sources.add(entry.sources);
    if (entry.basis) sources.dateFrom(entry.basis.asOf);
    if (this.store.holdsBack(entry.sources)) sources.spoil(evidence.tick);
    return this.store.verify(entry).then((stands) => {
      if (stands) return this.adopt(evidence, { basis: sources.basis, ...entry });
      return (evidence.sources = undefined);
    });
  }

  /** `accept`, for a caller that needs all of the value. */
  acceptWhole(evidence: Evidence, entry: Found, grace: number = 0): Soon<Copy | undefined> {
    const copy = this.accept(evidence, entry, grace);
    return copy instanceof Promise ? copy.then((verified) => this.openWhole(verified)) : this.openWhole(copy);
  }

  isWhole(copy: Copy): boolean {
    return this.format.isWhole(copy.content);
  }

  /** With a source on, what no loader made may be a row that has changed since. Only the key's loader can tell. */
  needsLoader(copy: Copy): boolean {
    const tag = this.policy.sourcesTag;
    return tag !== undefined && copy.sources.length === 0 && !copy.tags.includes(tag) && !this.owingNothing.has(copy);
  }

  /** How that loader ends, or the copy in its place if it has read nothing from a source. */
  async orWritten(loaded: Promise<unknown>, written: Copy, evidence: Evidence): Promise<unknown> {
    const [{ status }] = await Promise.allSettled([loaded]);
    if (evidence.sources && this.changes.mayRestOnSource(evidence.sources)) return loaded;
    evidence.setTags(written.tags);
    evidence.sources?.dateFrom(this.local.validAt(written));
    if (status === 'fulfilled') this.owingNothing.add(written);
    // It may not have got as far as its query.
    else evidence.sources?.addUnknownRead();
    return written;
  }

  /** A loader's value as content, unless it is refused. */
  encode(value: unknown): Content | undefined {
    try {
      return this.format.encode(value);
    } catch (error) {
      if (!(error instanceof CacheValueError)) throw error;
      this.monitor.complain('error', `A loader's value was not cached. ${error.message}`);
      return undefined;
    }
  }

  /** Keeps the copy in L1 if the rule allows. */
  offer(evidence: Evidence, copy: Copy): boolean {
    const mayKeep = this.keepsCopies && evidence.stands;
    if (mayKeep) this.local.keep(copy);
    return mayKeep;
  }

  /** Decodes the copy and checks it against the schema, once. A copy that fails is a miss. */
  open(copy: Copy): Soon<Copy | undefined> {
    if (copy.value !== UNOPENED) return copy;
    const { format, schema, policy } = this;
    let value: unknown;
    try {
      value = format.decode(copy.content);
    } catch (error) {
      return this.reject(copy, error);
    }
    const isExempt = !schema || (value === null && policy.nullTtl !== undefined);
    const passes = isExempt || satisfies(schema, format.partsOf(unshare(value)));
    if (typeof passes === 'boolean') return passes ? copy.open(value) : this.reject(copy);
    return passes.then((passed) => (passed ? copy.open(value) : this.reject(copy)));
  }

  /** Some decoded fields of a hash, unless one fails the schema. */
  check(copy: Copy, values: unknown[]): Soon<unknown[] | undefined> {
    if (!this.schema) return values;
    const passes = satisfies(this.schema, values.filter((value) => value !== undefined).map(unshare));
    return Promise.resolve(passes).then((passed) => (passed ? values : this.reject(copy)));
  }

  /** Where the copy is the entry, a read must not remove its other fields or members. */
  reject(copy: Copy, cause?: unknown): undefined {
    if (this.store.isShared) this.local.discard(copy);
    // A class that this process has not met yet is an ordinary miss, and its own load teaches it.
    if (!(cause instanceof UnlearnedClassError)) this.monitor.corrupt(copy.key);
  }

  private openWhole(copy: Copy | undefined): Soon<Copy | undefined> {
    return copy && this.isWhole(copy) ? this.open(copy) : undefined;
  }

  private adopt(evidence: Evidence, entry: StoredEntry): Copy {
    const copy = this.local.copyOf(evidence, entry, evidence.began);
    if (!entry.isPart && entry.lifetime > 0) this.offer(evidence, copy);
    return copy;
  }
}
