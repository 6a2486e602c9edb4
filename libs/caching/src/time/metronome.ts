import { Observable, share } from 'rxjs';
import type { SteadyClock } from './steady-clock.js';
import type { Timer } from './time-provider.js';

/** One timer for each cadence. Topics that share a cadence poll in the same tick, and so with one command. */
export class Metronome {
  private readonly beats: Map<number, Observable<void>> = new Map<number, Observable<void>>();

  constructor(private readonly time: SteadyClock) {}

  every(interval: number): Observable<void> {
    const beat$ = this.beats.get(interval) ?? this.beat(interval).pipe(share());
    this.beats.set(interval, beat$);
    return beat$;
  }

  private beat(interval: number): Observable<void> {
    return new Observable<void>((subscriber) => {
      const tick = (): void => {
        timer = this.time.scheduleBeat(interval, tick);
        subscriber.next();
      };
      let timer: Timer = this.time.scheduleBeat(interval, tick);
      return () => timer.cancel();
    });
  }
}
