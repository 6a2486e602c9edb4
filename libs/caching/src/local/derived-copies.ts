import type { Copy, CopyOwner } from './copy.js';
import { CopyIndex } from './copy-index.js';
import { type Mark, widen } from './marks.js';

/** Finds the copies in any of an app's L1s that were built from a mark, so that a write visits no other cache. */
export class DerivedCopies extends CopyIndex {
  drop(cause: Mark): void {
    if (this.isEmpty) return;
    const byOwner = new Map<CopyOwner, Copy[]>();
    for (const copy of [...this.take(cause), ...this.take(widen(cause))]) {
      const owner = copy.marks?.owner as CopyOwner;
      if (!byOwner.get(owner)?.push(copy)) byOwner.set(owner, [copy]);
    }
    for (const [owner, copies] of byOwner) owner.dropDerived(copies, cause);
  }
}
