import { type Observable, Subject } from 'rxjs';
import { guarded } from './guarded.js';
import type { CacheEvent, CacheLogger, CacheTracer } from './reporting.interface.js';

/** Where one app's logs, events and spans go. */
export class Reporter {
  readonly events$: Observable<CacheEvent>;
  tracer: CacheTracer | undefined;
  /** Checked before an event is built, so that events cost nothing while nobody listens. */
  listening: boolean = false;

  private readonly events: Subject<CacheEvent> = new Subject<CacheEvent>();
  private listeners: number = 0;

  constructor(readonly logger: CacheLogger) {
    this.events$ = guarded(
      (subscriber) => {
        this.listening = ++this.listeners > 0;
        subscriber.add(() => (this.listening = --this.listeners > 0));
        return this.events.subscribe(subscriber);
      },
      (error) => logger.error(`A subscriber of CacheFactory.events$ failed: ${String(error)}`),
    );
  }

  emit(event: CacheEvent): void {
    this.events.next(event);
  }

  close(): void {
    this.events.complete();
  }
}
