import type { Tokens } from '../store/entry-store.js';

/** A write that waits for the commit. */
export interface HeldWrite {
  readonly tags: readonly string[];
  readonly bytes: number;
  /** `tokens` let the store refuse it if the key has just been changed. */
  store(tokens: Tokens): Promise<unknown>;
  /** Without it, the write replaces the entry, and makes the earlier writes of its key pointless. */
  readonly inPlace?: ChangeInPlace;
}

interface ChangeInPlace {
  readonly fields: readonly string[];
  /** Removes those fields, and spares the rest of the entry. */
  readonly forgo: () => Promise<unknown>;
}

/** The writes of one key that a transaction holds, each with the step at which it was made. With none, the key is removed. */
export class HeldWrites {
  readonly tags: Set<string> = new Set();
  /** Those of the entry that they build on, once a tag's invalidation has made them matter. `undefined` may be any. */
  entryTags: Promise<readonly string[] | undefined> | undefined;

  private held: { readonly write: HeldWrite; readonly step: number }[] = [];

  constructor(readonly id: string) {}

  get isEmpty(): boolean {
    return this.held.length === 0;
  }

  /** Whether they change the entry that the cache had before. */
  get buildOnEntry(): boolean {
    return this.held[0]?.write.inPlace !== undefined;
  }

  get lastStep(): number {
    return this.held.at(-1)?.step ?? 0;
  }

  add(write: HeldWrite, step: number): void {
    if (!write.inPlace) this.drop();
    this.held.push({ write, step });
    for (const tag of write.tags) this.tags.add(tag);
  }

  drop(): void {
    this.held = [];
    this.tags.clear();
    this.entryTags = undefined;
  }

  /** Sends them in order. Without tokens, or if it was made by the step `doubted`, a write removes what it would have changed. */
  store(tokens: Tokens | undefined, doubted: number, removeKey: () => Promise<unknown>): Promise<unknown> {
    if (this.isEmpty) return removeKey();
    return Promise.all(
      this.held.map(({ write, step }) =>
        tokens && step > doubted ? write.store(tokens) : (write.inPlace?.forgo ?? removeKey)(),
      ),
    );
  }
}
