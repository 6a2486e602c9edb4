import type { EndedLoad, Lock } from '../store/entry-store.js';
import { clearTimeout, setTimeout } from '../time/real-time.js';
import { LONGEST_SYSTEM_DELAY, type TimeProvider } from '../time/time-provider.js';
import type { Flight } from './flight.js';

/**
 * Waits for the load that holds a lock in Redis. Resolves with its end, or with nothing when it is time to look again:
 * the key was invalidated, a newer flight has taken over, the lock has expired, or the caller's patience has.
 */
export function waitForLoad(
  flight: Flight,
  lock: Lock,
  time: TimeProvider,
  patience: number,
): Promise<EndedLoad | undefined> {
  return new Promise((resolve) => {
    const finish = (ended?: EndedLoad): void => {
      patienceTimer.cancel();
      clearTimeout(lockTimer);
      flight.wake = undefined;
      resolve(ended);
    };
    const patienceTimer = time.schedule(patience, finish);
    // The lock runs on the server's clock, so this is a network deadline, and a paused fake clock cannot hang the call.
    const lockTimer = setTimeout(finish, Math.min(lock.timeLeft + 1, LONGEST_SYSTEM_DELAY));
    flight.wake = (): void => {
      if (flight.endedLoad?.holder === lock.holder) finish(flight.endedLoad);
      else if (!flight.evidence.stands || flight.flights.get(flight.key) !== flight) finish();
    };
    // The news may have overtaken the reply.
    flight.wake();
  });
}
