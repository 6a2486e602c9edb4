import { setImmediate } from '../time/real-time.js';
import type { Copy, CopyOwner } from './copy.js';
import { GroupIndex } from './group-index.js';
import { type Mark, widen } from './marks.js';

/** Copies that are unfiled in one turn of the event loop, after their cache has been cleared. */
const SLICE = 2048;

/** Finds the copies in any of an app's L1s that were built from a mark, so that a write visits no other cache. */
export class DerivedCopies {
  private readonly bySource: GroupIndex<Copy> = new GroupIndex();

  get isEmpty(): boolean {
    return this.bySource.isEmpty;
  }

  marks(): Mark[] {
    return this.bySource.names();
  }

  file(copy: Copy): void {
    for (const mark of copy.sources) this.bySource.add(mark, copy);
  }

  unfile(copy: Copy): void {
    for (const mark of copy.sources) this.bySource.delete(mark, copy);
  }

  /** Without a long pause, however many they are. */
  unfileSoon(copies: Iterator<Copy>): void {
    for (let done = 0; done < SLICE; done++) {
      const next = copies.next();
      if (next.done) return;
      this.unfile(next.value);
    }
    setImmediate(() => this.unfileSoon(copies));
  }

  drop(cause: Mark): void {
    if (this.isEmpty) return;
    let byOwner: Map<CopyOwner, Copy[]> | undefined;
    for (const mark of [cause, widen(cause)]) {
      for (const copy of this.bySource.take(mark)) {
        const owner = copy.marks?.owner as CopyOwner;
        if (!(byOwner ??= new Map<CopyOwner, Copy[]>()).get(owner)?.push(copy)) byOwner.set(owner, [copy]);
      }
    }
    for (const [owner, copies] of byOwner ?? []) owner.dropDerived(copies, cause);
  }
}
