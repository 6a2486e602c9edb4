import type { Epoch } from '../local/epoch.js';
import { deadlineTag } from '../local/marks.js';
import type { SteadyClock } from '../time/steady-clock.js';
import type { Changes } from './changes.js';
import type { Evidence } from './evidence.js';

/**
 * A value that is loaded soon after its invalidation may come from a replica that has not had the change yet. It gets a
 * source whose name is the date until which it may live. What is built on it inherits that source, in any process.
 */
export class ReplicaLag {
  /** Since this time the process has heard of every change, as long as the epoch lasts. */
  private hearing: { readonly since: number; readonly epoch: Epoch };

  constructor(
    private readonly lag: number,
    private readonly changes: Changes,
    private readonly time: SteadyClock,
  ) {
    changes.log.keepTimes(time);
    this.hearing = { since: time.now(), epoch: changes.joint.epoch };
  }

  /** For a loader that has ended. */
  limit({ marks, key, tags, sources, began, tick }: Evidence): void {
    const { log, joint } = this.changes;
    if (!sources) return;
    if (this.hearing.epoch.ended) this.hearing = { since: this.time.now(), epoch: joint.epoch };
    const changed = [...marks.ofEntry(key, tags), ...sources.marks].map((mark) => log.timeOfChange(mark));
    const until = Math.max(this.hearing.since, ...changed) + this.lag;
    const date = Math.floor(this.time.dateOf(until));
    if (until > began && date < sources.deadline) sources.add(marks.ofTags(key, [deadlineTag(date)]));
    // The rows may be older than the lease, so the fill has to hear of every change first.
    sources.backdate(tick);
  }
}
