import type { LocalTier } from '../local/local-tier.js';
import { type Invalidation, markName, type MarkName } from '../local/marks.js';
import type { Monitor } from '../reporting/monitor.js';
import type { CacheListener, EndedLoad, EntryStore } from '../store/entry-store.js';
import type { Changes } from './changes.js';
import type { Flights } from './flight.js';

/** Hears of a cache that this process does not define, for the sake of what is derived from it. */
export class SourceListener implements CacheListener {
  constructor(protected readonly changes: Changes) {}

  invalidated({ cache, type, subject }: MarkName, partition: number | string): void {
    if (this.changes.announce()) this.changes.heard(partition + markName[type](cache, subject));
  }
}

/** Applies one cache's invalidations within this process: its own at once, and those of others as it hears of them. */
export class Invalidator extends SourceListener {
  constructor(
    private readonly local: LocalTier,
    private readonly loads: Flights,
    private readonly store: EntryStore,
    changes: Changes,
    private readonly monitor: Monitor,
  ) {
    super(changes);
  }

  get localHits(): number {
    return this.monitor.localHits;
  }

  /** For a change that this process is making. */
  apply(type: Invalidation, subject: string): void {
    this.dropCopies(type, subject);
    this.changes.made(this.store.marks, type, subject);
    this.wake(type, subject);
  }

  override invalidated(mark: MarkName, partition: number | string): void {
    const type = mark.type === 'any' ? 'all' : mark.type;
    this.dropCopies(type, mark.subject);
    super.invalidated(type === mark.type ? mark : { ...mark, type }, partition);
    this.wake(type, mark.subject);
    this.monitor.invalidation(type, mark.subject);
  }

  renewed(id: string): void {
    const { log } = this.changes;
    if (this.store.marks.arePrivate) return;
    this.dropCopies('key', id);
    if (log.isOpen) log.renew(this.store.marks.ofKey(id));
    this.wake('key', id);
  }

  loadEnded(id: string, load: EndedLoad): void {
    const flight = this.loads.get(id);
    if (flight) flight.endedLoad = load;
    flight?.wake?.();
  }

  epochEnded(everything: boolean): void {
    if (everything) this.local.clear();
    this.loads.wakeAll();
  }

  /** In memory the copy of a key is its entry, which the store itself changes. */
  private dropCopies(type: Invalidation, subject: string): void {
    if (type === 'tag') this.store.expectTag(subject);
    if (type === 'tag') this.local.dropTag(subject);
    else if (type === 'all') this.local.clear();
    else if (!this.store.marks.arePrivate) this.local.copies.delete(subject);
  }

  /** A lock that was taken before a change no longer holds. After a tag, the end of its load says so. */
  private wake(type: Invalidation, subject: string): void {
    if (type === 'key') this.loads.get(subject)?.wake?.();
    else if (type === 'all') this.loads.wakeAll();
  }
}
