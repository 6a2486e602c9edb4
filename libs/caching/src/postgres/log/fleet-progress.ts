import { randomUUID } from 'node:crypto';
import type { SourceMarks } from '../../coherence/source-marks.js';
import type { TimeProvider } from '../../time/time-provider.js';
import { Position } from './position.js';

/** A poller that has not been heard of for this long is replaced. */
const LONGEST_SILENCE = 1500;
const NOBODY = '-';

/** All that has changed up to this position, and up to this state of the schema, has been invalidated in Redis. */
export interface Progress {
  readonly position: Position;
  readonly fingerprint: string;
}

/**
 * How far the app's processes have got together, and which of them polls.
 * There is no lock: whoever wrote the note last is the poller. Two at once waste a query, and the next note settles it.
 */
export class FleetProgress {
  isPoller: boolean = false;
  /** When some process was last known to have read the log. */
  heardAt: number = -Infinity;

  private readonly id: string = randomUUID().slice(0, 8);
  private beats: number = 0;
  private lastNote: string | undefined;
  private lastNoteAt: number = -Infinity;
  private confirmed: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly marks: SourceMarks,
    private readonly time: TimeProvider,
    onProgress: (progress: Progress) => void,
  ) {
    marks.onMessage = (text): void => {
      const progress = parse(text);
      if (progress) onProgress(progress);
    };
  }

  /** Resolves once Redis has confirmed, or is owed, each invalidation so far. */
  get delivered(): Promise<unknown> {
    return this.confirmed;
  }

  readonly invalidate = (ids: Iterable<string> | 'all'): void => {
    this.confirmed = Promise.all([this.confirmed, this.marks.invalidate(ids)]).then(() => undefined);
  };

  /** Reads the note, and finds out whether this process is to poll. Without Redis each process does. */
  async consult(): Promise<Progress | undefined> {
    const note = await this.marks.store?.note.read();
    const [poller, now] = [note?.split(' ')[3], this.time.now()];
    if (note !== this.lastNote) {
      if (this.lastNote !== undefined && note !== undefined && poller !== this.id) this.heardAt = now;
      [this.lastNote, this.lastNoteAt] = [note, now];
    }
    this.isPoller = !poller || poller === NOBODY || poller === this.id || now - this.lastNoteAt > LONGEST_SILENCE;
    return parse(note);
  }

  /** Spares the others from invalidating the same again. */
  announce(progress: Progress): void {
    void this.onceDelivered(() => this.marks.send(write(progress)));
  }

  /** For a poller. One that `resigns` lets another take over at once. */
  record(progress: Progress, resigns: boolean = false): Promise<void> {
    const poller = resigns ? NOBODY : this.id;
    return this.onceDelivered(() => this.marks.store?.note.write(`${write(progress)} ${poller} ${++this.beats}`));
  }

  /** If this process dies with invalidations that it owes, the others must not have moved past them. */
  private async onceDelivered(tell: () => void): Promise<void> {
    await this.confirmed;
    if (this.marks.store?.owesNothing()) tell();
  }
}

function write({ position, fingerprint }: Progress): string {
  return `${position.log} ${position.snapshot} ${fingerprint}`;
}

function parse(text: string = ''): Progress | undefined {
  const [log, snapshot, fingerprint] = text.split(' ');
  const position = Position.parse(log, snapshot);
  return position && fingerprint ? { position, fingerprint } : undefined;
}
