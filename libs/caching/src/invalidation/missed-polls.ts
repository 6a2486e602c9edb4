import { Observable } from 'rxjs';
import { Watchdog } from '../redis/connection/watchdog.js';
import type { Timer } from '../time/time-provider.js';
import type { Feed } from './feed.js';
import type { Cadence } from './stream-consumer.js';

/** A turn of the event loop counts for this share of `timeout` at most. */
const LONGEST_TURN = 1 / 4;

/**
 * Emits each time that the staleness bound runs out without a read of the stream. Unless Redis is known to be away, the
 * poll that is due gets a whole `timeout`, so that a pause of this process is not taken for a missed one.
 */
export function missedPollsOf(feed: Feed, { options, time }: Cadence): Observable<void> {
  const { timeout } = feed.partition.session.client;
  return new Observable<void>((subscriber) => {
    let since: number;
    let lookedAt: number;
    let timer: Timer;
    const waitFrom = (start: number): void => {
      watchdog.stop();
      since = start;
      timer = time.scheduleBeat(since + options.livePollInterval - time.now(), () => {
        lookedAt = time.now();
        watchdog.start().unref();
      });
    };
    const watchdog = new Watchdog(timeout, () => {
      const [now, { caughtUpAt }] = [time.now(), feed.epoch];
      const overdue = now - since - options.livePollInterval;
      // A test's clock may stand still.
      if (caughtUpAt > since || overdue < 0) return waitFrom(Math.max(since, caughtUpAt));
      // Twenty ticks would take a busy process far past the bound.
      watchdog.waited += Math.max(0, Math.min(now - lookedAt, timeout * LONGEST_TURN) - watchdog.tick);
      lookedAt = now;
      if (overdue < timeout) return;
      // After a step of the clock, no poll has fallen due.
      if (watchdog.waited < timeout && !feed.partition.isDown) return feed.poll();
      waitFrom(now);
      subscriber.next();
    });
    waitFrom(time.now());
    return () => (timer.cancel(), watchdog.stop());
  });
}
