import { CacheMarks, type Mark, type MarkName, PRIVATE } from '../local/marks.js';
import { NO_TAGS } from '../options/call-options.js';
import type { SourceStore } from '../store/entry-store.js';
import type { Changes } from './changes.js';
import { SourceListener } from './invalidator.js';

/** A message to the other processes travels as the removal of a key that starts like this. No mark's ID may. */
const MESSAGE = '@';

/** The marks of one source. To the rest of the cache it is a cache that has keys and no entries. */
export class SourceMarks extends SourceListener {
  onMessage: ((text: string) => void) | undefined;
  /** Every entry that is built on the source has one of these. */
  readonly whole: readonly Mark[];

  private readonly marks: CacheMarks;

  constructor(
    /** Percent-encoded. */
    name: string,
    /** Without Redis there is none. */
    readonly store: SourceStore | undefined,
    changes: Changes,
  ) {
    super(changes);
    this.marks = store?.entries.marks ?? new CacheMarks(name, [PRIVATE]);
    this.whole = this.marks.named('all', '');
    changes.sourceNames.add(name);
    store?.entries.listen(this);
  }

  of(ids: readonly string[]): Mark[] {
    return ids.flatMap((id) => this.marks.ofEntry(id, NO_TAGS));
  }

  /** Acts in this process at once. It resolves when Redis has confirmed it, or it is owed. */
  invalidate(ids: Iterable<string> | 'all'): Promise<unknown> {
    const { changes, marks } = this;
    const entries = this.store?.entries;
    // The change is no loader's own, whoever is waiting for it.
    return changes.context.outside(() => {
      if (ids !== 'all') {
        return Promise.all(Array.from(ids, async (id) => (changes.made(marks, 'key', id), entries?.remove(id))));
      }
      changes.made(marks, 'all', '');
      return Promise.resolve(entries?.clear());
    });
  }

  /** Until the returned function is called, nothing that is built on the source is served, joined or stored here. */
  distrust(): () => void {
    return this.changes.distrust(this.whole);
  }

  /** It may be lost. */
  send(text: string): void {
    void this.store?.entries.remove(MESSAGE + text);
  }

  override invalidated(mark: MarkName, partition: number | string): void {
    if (mark.type === 'key' && mark.subject.startsWith(MESSAGE)) this.onMessage?.(mark.subject.slice(MESSAGE.length));
    else super.invalidated(mark, partition);
  }
}
