/** A key, a tag or all of a cache. */
export interface DependencySource {
  readonly cache: string;
  readonly scope: 'key' | 'tag' | 'all';
  readonly key?: string;
  readonly tag?: string;
}

/** What `CacheFactory.events$` emits. `key` is the key in its stored, textual form. */
export type CacheEvent =
  | { readonly type: 'hit'; readonly cache: string; readonly key: string; readonly tier: 'local' | 'redis' }
  | { readonly type: 'miss'; readonly cache: string; readonly key: string }
  | { readonly type: 'stale'; readonly cache: string; readonly key: string }
  | { readonly type: 'corrupt'; readonly cache: string; readonly key: string }
  | {
      readonly type: 'load';
      readonly cache: string;
      readonly keys: number;
      readonly duration: number;
      readonly background: boolean;
      readonly outcome: 'loaded' | 'failed';
      readonly error?: unknown;
    }
  /** Another process changed a key, invalidated a tag or cleared the cache. */
  | {
      readonly type: 'invalidation';
      readonly cache: string;
      readonly scope: 'key' | 'tag' | 'all';
      readonly key?: string;
      readonly tag?: string;
    }
  /** This process has dropped its copy of a derived value, because something that it was built from has changed. */
  | { readonly type: 'dependency'; readonly cache: string; readonly key: string; readonly source: DependencySource }
  /** The audit has removed an entry that differed from its loader's result, and that nobody had invalidated. */
  | {
      readonly type: 'mismatch';
      readonly cache: string;
      readonly key: string;
      /** Up to ten places that differ, such as `[0].title`. An empty one stands for the whole value. */
      readonly paths: readonly string[];
      /** Milliseconds since the entry was stored. */
      readonly age: number;
    }
  | { readonly type: 'gap'; readonly topic: string; readonly rollback: boolean }
  | { readonly type: 'doorbell'; readonly topic: string; readonly live: boolean }
  | { readonly type: 'connection'; readonly server: string; readonly up: boolean; readonly cause?: string };

/** Counts since the cache was created, and the present size of its L1. */
export interface CacheStats {
  readonly localHits: number;
  readonly redisHits: number;
  readonly misses: number;
  readonly loads: number;
  readonly loadFailures: number;
  readonly staleAnswers: number;
  /** Results that could not be stored. */
  readonly uncached: number;
  /** Hits that were checked against their loader, and those that were stale. */
  readonly audits: number;
  readonly mismatches: number;
  readonly evictions: number;
  readonly entries: number;
  readonly bytes: number;
}

export interface ServerHealth {
  /** `host:port`. Until a master has been found, the cluster's seeds or the Sentinel master's name. */
  readonly server: string;
  readonly up: boolean;
  /** Why it is down. While it is up, its latest trouble, which starts with `slow`, `full` or `refused`. */
  readonly cause?: string;
}

export interface TopicHealth {
  readonly doorbellLive: boolean;
  readonly pollInterval: number;
  readonly current: boolean;
  /** Milliseconds since the topic was last current: 0 while it is, and `Infinity` if it never was. */
  readonly sinceCurrent: number;
}

export interface SourceHealth {
  /** Whether some process of the app is reading the source's changes. */
  readonly up: boolean;
  /** Why this process's last attempt failed. */
  readonly cause?: string;
  /** Milliseconds since the changes were last read, and `Infinity` if they never were. */
  readonly lag: number;
  /** Tables that lack their trigger. */
  readonly unwatched: readonly string[];
  /** How many queries have kept a loader's result from being stored. */
  readonly uncached: number;
}

export interface CachingHealth {
  /** `none`: memory only. `degraded`: calls time out or are refused, or some servers of a cluster are down. */
  readonly redis: 'none' | 'up' | 'degraded' | 'down';
  readonly servers: readonly ServerHealth[];
  readonly topics: Readonly<Record<string, TopicHealth>>;
  readonly undeliveredInvalidations: number;
  /** By name, if the app has any. */
  readonly sources?: Readonly<Record<string, SourceHealth>>;
}

export interface TracedOperation {
  /** `dependency` takes no time. It says that derived values were dropped, and `source` says why. */
  readonly type: 'load' | 'redis' | 'dependency';
  readonly source?: DependencySource;
  readonly cache: string;
  /** For `redis`, what was asked of it, such as `read` or `set`. For `load`, `load`, `rehydrate` or `audit`. */
  readonly operation: string;
  readonly keys: number;
}

/** Runs around each load and Redis call, in the async context of the caller that caused it. */
export type CacheTracer = <T>(operation: TracedOperation, run: () => Promise<T>) => Promise<T>;

export interface CacheLogger {
  log(message: string): void;
  warn(message: string): void;
  error(message: string): void;
}
