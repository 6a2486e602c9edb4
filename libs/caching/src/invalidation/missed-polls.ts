import { Observable } from 'rxjs';
import { Watchdog } from '../redis/connection/watchdog.js';
import type { Feed } from './feed.js';
import type { Cadence } from './stream-consumer.js';

/**
 * Emits when a poll has fallen due and the stream has not been read within `timeout`, which is when the staleness bound
 * runs out. A pause of this process does not count.
 */
export function missedPollsOf(feed: Feed, { metronome, options, time }: Cadence): Observable<void> {
  return new Observable<void>((subscriber) => {
    let dueAt = -Infinity;
    const { timeout } = feed.partition.session.client;
    const watchdog = new Watchdog(timeout, () => {
      const isRead = feed.epoch.caughtUpAt >= dueAt;
      if (isRead || watchdog.waited >= timeout) watchdog.stop();
      if (!isRead && !watchdog.isRunning) subscriber.next();
    });
    const beats = metronome.every(options.livePollInterval).subscribe(() => {
      feed.poll();
      if (watchdog.isRunning) return;
      dueAt = time.now();
      watchdog.start().unref();
    });
    beats.add(() => watchdog.stop());
    return beats;
  });
}
