import type { Copy } from '../local/copy.js';
import type { Monitor } from '../reporting/monitor.js';
import type { TimeProvider } from '../time/time-provider.js';
import type { Outcome } from './outcome.js';

/** The outcome of a load, or the expired value if the load fails or takes longer than `softTimeout`. */
export function orStale(
  loading: Promise<Outcome>,
  findStale: () => Promise<Copy | undefined>,
  softTimeout: number | undefined,
  monitor: Monitor,
  time: TimeProvider,
): Promise<Outcome> {
  return new Promise((resolve, reject) => {
    let answered = false;
    const answer = (outcome: Outcome): void => {
      answered = true;
      resolve(outcome);
    };
    // The expired value is looked up only when it is needed, so a removal up to that moment counts.
    const tryStale = async (): Promise<void> => {
      const stale = answered ? undefined : await findStale();
      if (!stale || answered) return;
      monitor.stale(stale.key);
      answer(stale);
    };
    const timer = softTimeout && time.schedule(softTimeout, () => void tryStale());
    void loading
      .then(answer, (error: Error) => tryStale().finally(() => reject(error)))
      .finally(() => timer && timer.cancel());
  });
}
