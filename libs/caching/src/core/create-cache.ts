import { Auditor } from '../audit/auditor.js';
import type { Audits } from '../audit/audits.js';
import type { BaseCache, CacheDefinition, CacheKind } from '../caches/cache.interface.js';
import { HashFormat, SetFormat, ValueFormat } from '../caches/formats.js';
import { CoreHashCache } from '../caches/hash-cache.js';
import { CoreSetCache } from '../caches/set-cache.js';
import { CoreValueCache } from '../caches/value-cache.js';
import { Admission } from '../coherence/admission.js';
import type { AppTags } from '../coherence/app-tags.js';
import type { Changes } from '../coherence/changes.js';
import { Flights } from '../coherence/flight.js';
import { FlightLoader } from '../coherence/flight-loader.js';
import { Invalidator } from '../coherence/invalidator.js';
import { Lifetimes } from '../coherence/lifetimes.js';
import { LoadPath } from '../coherence/load-path.js';
import { LoaderRunner } from '../coherence/loader-runner.js';
import type { LoaderWatch } from '../coherence/loader-watch.js';
import type { Outcome } from '../coherence/outcome.js';
import type { Pins } from '../coherence/pins.js';
import { ReadPath } from '../coherence/read-path.js';
import { Rehydrator } from '../coherence/rehydrator.js';
import { ReplicaLag } from '../coherence/replica-lag.js';
import { WritePath } from '../coherence/write-path.js';
import type { LocalBudget } from '../local/local-budget.js';
import { LocalTier } from '../local/local-tier.js';
import { type Mark, type MarkName, parseMark } from '../local/marks.js';
import type { ResolvedPolicy } from '../options/settings.js';
import { Monitor } from '../reporting/monitor.js';
import type { Reporter } from '../reporting/reporter.js';
import type { DependencySource } from '../reporting/reporting.interface.js';
import { MemoryStore } from '../store/memory-store.js';
import type { RedisBackend } from '../store/redis/redis-backend.js';
import type { SteadyClock } from '../time/steady-clock.js';
import { ValueCodec } from '../values/codec.js';
import { decodeName } from '../values/keys.js';
import { versionOf } from './definitions.js';

const FORMATS = { value: ValueFormat, hash: HashFormat, set: SetFormat };

/** What all caches of an app share. */
export interface AppParts {
  readonly redis: RedisBackend | undefined;
  readonly changes: Changes;
  readonly loaders: LoaderWatch;
  readonly appTags: AppTags;
  readonly audits: Audits;
  readonly pins: Pins;
  readonly budget: LocalBudget;
  readonly reporter: Reporter;
  readonly time: SteadyClock;
}

export interface CreatedCache {
  readonly cache: BaseCache;
  readonly topic: string;
  close(): void;
}

/** Wires one cache together. This is the one place that knows all of its parts. */
export function createCache(
  definition: CacheDefinition,
  configured: ResolvedPolicy,
  { redis, changes, loaders, appTags, audits, pins, budget, reporter, time }: AppParts,
): CreatedCache {
  const { name, schema } = definition;
  const kind = (definition.kind ?? 'value') as CacheKind;
  const policy = kind === 'set' ? policyForSets(configured) : configured;
  const codec = new ValueCodec(definition.classes);
  const format = new FORMATS[kind](codec, policy);
  const local: LocalTier = new LocalTier(policy, budget, time, changes.derived, (ids, mark) => {
    if (reporter.listening || reporter.tracer) monitor.sourceChanged(ids, sourceOf(mark));
  });
  const shared = policy.provider === 'memory' ? undefined : redis?.open(name, kind, versionOf(definition), policy);
  const store = shared ?? new MemoryStore(name, kind, local, time);
  const monitor = new Monitor(name, reporter, local.copies, store.isShared);
  const replicaLag = policy.replicaLag > 0 ? new ReplicaLag(policy.replicaLag, changes, time) : undefined;
  const lifetimes = new Lifetimes(policy, time, replicaLag);

  const flights = new Flights<Outcome>(store, changes.log, changes.joint, policy.localTtlDisconnected);
  const invalidator = new Invalidator(local, flights, store, changes, monitor);
  const admission = new Admission(store, local, changes, format, schema, policy, monitor);
  const reads = new ReadPath(store, local, admission, changes, policy, monitor, time);
  const loader = new FlightLoader(store, local, flights, admission, pins, lifetimes, monitor, time);
  const loads = new LoadPath(store, local, flights, reads, admission, loader, policy, monitor, time);
  const isSet = kind === 'set';
  const writes = new WritePath(store, local, admission, invalidator, lifetimes, changes, isSet, policy.enabled, time);
  const runner = new LoaderRunner(changes, policy, monitor, time);
  const rehydrator = policy.rehydrate && new Rehydrator(store, admission, flights, loader, policy.rehydrate, time);
  const auditor =
    policy.audit && new Auditor({ audits, store, local, flights, writes, format, codec, monitor, time }, policy.audit);
  store.listen(invalidator);
  audits.add(store, local);
  changes.follow(store.marks);
  if (!isSet) appTags.add({ writes, invalidator, local });

  const paths = { reads, loads, writes, runner, rehydrator, auditor, monitor, time };
  const cache =
    format instanceof ValueFormat
      ? new CoreValueCache(paths, format, loaders)
      : format instanceof HashFormat
        ? new CoreHashCache(paths, format, admission)
        : new CoreSetCache(paths, format);
  const close = (): void => {
    invalidator.apply('all', '');
    local.copies.close();
    codec.close();
  };
  return { cache, topic: policy.topic, close };
}

function sourceOf(mark: Mark): DependencySource {
  const { cache, type, subject } = parseMark(mark) as MarkName;
  const about = type === 'key' ? { key: subject } : type === 'tag' ? { tag: decodeName(subject) } : {};
  return { cache: decodeURIComponent(cache), scope: type === 'any' ? 'all' : type, ...about };
}

/** A set is no copy of a source, so it has no stale answers and no off switch, and only a copy's life is capped. */
function policyForSets(policy: ResolvedPolicy): ResolvedPolicy {
  const localTtl = policy.provider === 'memory' ? Infinity : policy.localTtl;
  return { ...policy, localTtl, staleIfError: 0, replicaLag: 0, rehydrate: undefined, enabled: true };
}
