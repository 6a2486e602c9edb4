import { LocalEntry } from '../local/local-store.js';
import type { Term } from '../topics/term.js';
import { Copier } from '../values/codec.js';

export const UNOPENED: unique symbol = Symbol('unopened');
export const NO_TAGS: readonly string[] = Object.freeze([]);

/** What an entry's header says of the lifetime that it was written with. */
export interface Life {
  /** Before jitter. */
  readonly duration: number;
  /** Whether the caller named it, and not the policy. */
  readonly named: boolean;
  /** Tells one write from the next, where the cache rehydrates. */
  readonly revision: string;
}

export interface Rehydration extends Life {
  /** Never later than the expiration. */
  dueAt: number;
  failures: number;
}

/** An entry as it is written, or as it was read. */
export interface Entry<Content> {
  readonly content: Content;
  /** Milliseconds left, without the grace of `staleIfError`. */
  readonly ttl: number;
  readonly tags: readonly string[];
  readonly life: Life | undefined;
}

/** What few copies have. It is kept apart, since a field costs every copy memory. */
interface Extras {
  readonly expiresAt: number;
  readonly tags: readonly string[];
  readonly rehydration: Rehydration | undefined;
}

/** This process's copy of an entry. Every read answers from one, whether or not L1 keeps it. */
export class Copy<Content> extends LocalEntry {
  /** Decoded and checked when it is first read: a frozen value, or a `Copier`. */
  value: unknown = UNOPENED;
  /** Settled with the value, so that a hit allocates nothing. */
  answer: Promise<unknown> | undefined = undefined;

  constructor(
    id: string,
    bytes: number,
    keepUntil: number,
    public content: Content,
    /** When its read or load began, counted from the making of its L1. A small integer needs no memory of its own. */
    readonly began: number,
    public term: Term,
    readonly extras: Extras | undefined,
  ) {
    super(id, bytes, keepUntil);
  }

  get expiresAt(): number {
    return this.extras?.expiresAt ?? this.keepUntil;
  }

  get tags(): readonly string[] {
    return this.extras?.tags ?? NO_TAGS;
  }

  get rehydration(): Rehydration | undefined {
    return this.extras?.rehydration;
  }

  /** The value, for one caller. The copy must have been opened. */
  take(): unknown {
    return unshare(this.value);
  }
}

export function valueIn(copy: Copy<unknown>): unknown {
  return copy.take();
}

export function expirationIn(copy: Copy<unknown>): number {
  return copy.expiresAt;
}

export function unshare(value: unknown): unknown {
  return value instanceof Copier ? value.take() : value;
}
