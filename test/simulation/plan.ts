// A history as plain data, so that it can be replayed, shrunk and told.

/** What a history may use. Each seed takes some of these, and `--without` keeps them out of all. */
export const FAMILIES = [
  'cluster',
  'memory',
  'topics',
  'hashes',
  'sets',
  'tags',
  'resultTags',
  'appTags',
  'clear',
  'batches',
  'derived',
  'cycles',
  'failures',
  'uncached',
  'loaderWrites',
  'leftBehind',
  'lateCaches',
  'sameTick',
  'lifetimes',
  'transactions',
  'runners',
  'borrowing',
  'waits',
  'cuts',
  'evictions',
  'gaps',
  'kills',
] as const;

export type Family = (typeof FAMILIES)[number];

export interface CachePlan {
  readonly name: string;
  readonly kind: 'value' | 'hash' | 'set';
  readonly policy: {
    readonly provider: 'memory' | 'redis' | 'multilayer';
    readonly topic?: string;
    readonly ttl?: number;
  };
  /** An app defines it when it first uses it. */
  readonly isLate: boolean;
}

export interface Key {
  readonly cache: string;
  readonly id: string;
  readonly tags: readonly string[];
  /** Loads give their tags as a function of the result. */
  readonly hasResultTags: boolean;
}

export interface Setting {
  readonly seed: number;
  readonly apps: number;
  /** More than one make a cluster. */
  readonly masters: number;
  /** How many steps a `SCAN` takes, as on a server with many other keys. */
  readonly scanPages: number;
  readonly usesRunners: boolean;
  /** The policy of every cache. With it, values have the versions of a source of truth. */
  readonly audit?: 1 | 'strict';
  readonly caches: readonly CachePlan[];
  readonly keys: readonly Key[];
}

export type Outcome = 'value' | 'nothing' | 'failure' | 'refused' | 'expired';

export type Change =
  | { do: 'set' | 'remove'; key: Key }
  /** `item` is a hash's field, or a set's member. */
  | { do: 'put' | 'drop'; key: Key; item: string }
  | { do: 'clear'; cache: string }
  /** Without a cache, in the whole app. */
  | { do: 'invalidateTag'; cache?: string; tag: string };

/** What an app's code does. A `body` runs in order, and each action is awaited. */
export type Action =
  | Change
  | { do: 'get' | 'peek'; key: Key; item?: string }
  | { do: 'getOrAdd' | 'getOrAddMany'; keys: Key[]; body: Action[]; outcome: Outcome }
  | { do: 'refresh'; key: Key }
  /** Changes the source of truth. It tells the cache after the pause of `gate`, and without one forgets to. */
  | { do: 'update'; change: Change; gate?: number }
  /** Waits for the move that resumes it. */
  | { do: 'pause'; gate: number }
  /** Starts all of its body in one tick. */
  | { do: 'together'; body: Action[] }
  /** Not awaited. */
  | { do: 'leaveBehind'; gate: number; body: Action[] }
  /** With `lingers`, that pause comes between the database's commit and the end that the cache sees. */
  | { do: 'transaction' | 'runner' | 'savepoint'; body: Action[]; commits: boolean; lingers?: number }
  /** Reads through the runner that some other function of the app has open, if any. */
  | { do: 'borrowRunner' };

export interface Link {
  readonly app: string;
  readonly master: number;
}

/** Such as `replies A-0`. */
export type Lane = string;

/** One decision of the scheduler. After it, the lanes that are not held flow: for so many `hops`, or until they are empty. */
export type Move = Decision & { hops?: number };

type Decision =
  | { move: 'call'; app: string; body: Action[] }
  | { move: 'resume'; gate: number }
  | { move: 'hold' | 'release' | 'pass'; lane: Lane }
  /** What waits in a lane of rings never arrives. */
  | { move: 'lose'; lane: Lane }
  | { move: 'wait'; milliseconds: number }
  | { move: 'cut'; link: Link }
  | { move: 'evict'; key: string }
  | { move: 'trim'; stream: string; keeps: number }
  | { move: 'flush' }
  /** Nothing is held or paused any more, all calls end, and each app reads every key of its caches. */
  | { move: 'rest' }
  /** Another app starts in its place. */
  | { move: 'kill'; app: string };

export interface Plan {
  readonly setting: Setting;
  readonly moves: readonly Move[];
}

export const FIELDS = ['f', 'g'];

export const nameOf = ({ cache, id }: Key): string => `${cache}/${id}`;
export const appName = (index: number): string => String.fromCharCode('A'.charCodeAt(0) + index);
