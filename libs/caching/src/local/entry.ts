import type { Epoch } from './epoch.js';
import type { Items } from './items.js';
import type { Mark } from './marks.js';

export const NO_SOURCES: readonly Mark[] = Object.freeze([]);

/** A value's encoded text, or the items of a hash or set. */
export type Content = string | Items;

/** What a rehydration has to know of the write that it follows. */
export interface Renewal {
  /** The lifetime before jitter. */
  readonly nominal: number;
  /** Whether the caller named it, and not the policy. */
  readonly named: boolean;
  /** Tells one write from the next, where the cache rehydrates. */
  readonly revision: string;
}

export interface Timing {
  /** Milliseconds left, without the grace of `staleIfError`. At zero or less, only that grace is left. */
  readonly lifetime: number;
  readonly renewal: Renewal | undefined;
}

/** An entry as it is written, or as it was read. */
export interface Entry extends Timing {
  readonly content: Content;
  readonly tags: readonly string[];
  /** The marks of what its loader read from caches. */
  readonly sources: readonly Mark[];
  /** What it was built from was valid at `asOf` or later. It has an `epoch` if it depends on other streams than its own. */
  readonly basis?: { readonly epoch: Epoch | undefined; readonly asOf: number };
  /** Set when this process has decoded the content already. */
  readonly opened?: Opened;
}

export interface Opened {
  /** Frozen, or a `Copier`. */
  readonly value: unknown;
  /** Its estimated heap, which takes the content to tell. */
  readonly bytes: number;
}

export function bytesOf(content: Content): number {
  return typeof content === 'string' ? Buffer.byteLength(content) : content.bytes;
}
