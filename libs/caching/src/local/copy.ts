import { NO_TAGS } from '../options/call-options.js';
import { Copier } from '../values/codec.js';
import { type Content, type Entry, NO_SOURCES, type Renewal } from './entry.js';
import type { Epoch } from './epoch.js';
import { LocalEntry } from './local-entry.js';
import type { Mark } from './marks.js';

export const UNOPENED: unique symbol = Symbol('unopened');

export interface Rehydration extends Renewal {
  /** Never later than the expiration. */
  dueAt: number;
  failures: number;
}

/** For a copy whose expiration is not simply when L1 lets go of it. */
interface Schedule {
  readonly expiresAt: number;
  readonly rehydration: Rehydration | undefined;
}

/** The L1 that a copy is for. */
export interface CopyOwner {
  dropDerived(copies: readonly Copy[], cause: Mark): void;
}

/** Stands for a copy in the indexes, for as long as L1 has it. */
export interface Filing {
  copy: Copy | undefined;
}

interface Marks extends Pick<Entry, 'tags' | 'sources'> {
  readonly owner: CopyOwner;
  readonly filing: Filing;
  /** When its read or load ended, counted as `began` is. A load begins before those of its sources, and ends after. */
  readonly ended: number;
}

/** This process's copy of an entry. Every read answers from one, whether or not L1 keeps it. */
export class Copy extends LocalEntry {
  /** Decoded and checked when it is first read: a frozen value, or a `Copier`. */
  value: unknown = UNOPENED;
  /** Settled with the value, so that a hit allocates nothing. */
  answer: Promise<unknown> | undefined = undefined;

  /** Of its key, once a loader has read it. All that are built on it then share that text. */
  mark: Mark | undefined = undefined;

  /** What few copies have is kept apart, since a field costs every copy memory. */
  constructor(
    id: string,
    bytes: number,
    keepUntil: number,
    public content: Content,
    /** When its read or load began, counted from the making of its L1. A small integer needs no memory of its own. */
    readonly began: number,
    public epoch: Epoch,
    readonly schedule: Schedule | undefined,
    readonly marks: Marks | undefined,
  ) {
    super(id, bytes, keepUntil);
  }

  get expiresAt(): number {
    return this.schedule?.expiresAt ?? this.keepUntil;
  }

  get rehydration(): Rehydration | undefined {
    return this.schedule?.rehydration;
  }

  get tags(): readonly string[] {
    return this.marks?.tags ?? NO_TAGS;
  }

  get sources(): readonly Mark[] {
    return this.marks?.sources ?? NO_SOURCES;
  }

  /** A value lets go of its text. A hash or set keeps its items, which are also read one by one. */
  open(value: unknown): this {
    this.value = value;
    if (typeof this.content === 'string') this.content = '';
    return this;
  }

  /** The value, for one caller. The copy must have been opened. */
  take(): unknown {
    return unshare(this.value);
  }
}

export function valueIn(copy: Copy): unknown {
  return copy.take();
}

export function expirationIn(copy: Copy): number {
  return copy.expiresAt;
}

export function unshare(value: unknown): unknown {
  return value instanceof Copier ? value.take() : value;
}
