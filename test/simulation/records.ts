// What has happened in a history. One counter of *ticks* orders it all, and `Infinity` stands for "not yet".
import type { CachePlan, Change, Key, Outcome } from './plan.js';

export interface Transaction {
  readonly app: string;
  readonly began: number;
  committed: number;
  /** Its changes to values and hashes, which take effect again when it ends. */
  readonly writes: Write[];
}

export interface Write {
  readonly change: Change;
  readonly app: string;
  readonly began: number;
  readonly turn: number;
  /** The loaders that it was made in. */
  readonly within: readonly Load[];
  /** The number of the value that it stores, if any. */
  readonly value?: number;
  /** What the source of truth has after it. */
  readonly version: number;
  /** A savepoint has taken it back. */
  isUndone?: boolean;
  /** The call that was made in a transaction, or its repetition at the end. */
  readonly phase?: 'inside' | 'end';
  resolved: number;
  accepted?: boolean;
  /** When Redis was known to have it, by the ticks and by the clock. */
  confirmed: number;
  confirmedAt: number;
  /** Its process has died, and another has had the time to finish its transaction. */
  isInherited?: boolean;
  /** By app: from when it has certainly heard. */
  readonly heard: Map<string, number>;
}

/** One run of a loader. */
export interface Load {
  readonly app: string;
  /** The call that brought the loader. */
  readonly call: Call;
  readonly keys: readonly Key[];
  readonly outcome: Outcome;
  /** It runs for the audit, or inside a loader that does. */
  readonly isCheck: boolean;
  readonly began: number;
  ended: number;
  endedInTurn: number;
  readonly calls: Call[];
  /** The answers of those calls, once they have come. */
  readonly reads: Read[];
  /** It has read the database in this transaction. */
  transaction?: Transaction;
}

/** Where a value comes from. The caches hold only its number. */
export type Origin =
  | { readonly number: number; readonly load: Load }
  | { readonly number: number; write: Write; readonly transaction?: Transaction; isUndone?: boolean };

export interface Call {
  readonly text: string;
  readonly app: string;
  readonly keys: readonly Key[];
  readonly loads: boolean;
  readonly isInCheck: boolean;
  readonly began: number;
  readonly beganAt: number;
  readonly turn: number;
  readonly transaction?: Transaction;
  ended: number;
}

/** A call's answer for one key. */
export interface Read {
  readonly call: Call;
  readonly key: Key;
  readonly cache: CachePlan;
  /** The one field that was asked for. */
  readonly item?: string;
  readonly seen: readonly { readonly origin: Origin; readonly item?: string }[];
}

export interface Violation {
  /** Shrinking keeps to the same rule. */
  readonly rule: string;
  readonly text: string;
}
