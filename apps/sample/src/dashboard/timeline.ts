import { randomUUID } from 'node:crypto';
import { Injectable } from '@nestjs/common';
import type { CatchUp } from './price/spread.js';
import type { Verdict } from './verdict.js';

const KEPT = 12;

/** What a control answers, and the page shows beside it. Unless it has `about`, it speaks of the past and stays true. */
export interface Outcome {
  text: string;
  /** Why the result is not the usual one. */
  note?: string;
  verdict?: Verdict;
  catchUps?: CatchUp[];
  /** The page drops the message once `Faults.states` has another state for this subject. */
  about?: { subject: string; state: string };
}

/** An outcome on the timeline, where it may develop. */
export interface Entry extends Outcome {
  id: string;
  at: Date;
}

/** What happened lately, newest first. */
@Injectable()
export class Timeline {
  entries: Entry[] = [];

  add(outcome: Outcome): Entry {
    const entry = { ...outcome, id: randomUUID(), at: new Date() };
    const entries = [entry, ...this.entries];
    // However old it is, the last write is what explains a replica that is behind.
    const lastWrite = entries.find(({ catchUps }) => catchUps);
    this.entries = entries.filter((candidate, index) => index < KEPT || candidate === lastWrite);
    return entry;
  }

  holds(entry: Entry): boolean {
    return this.entries.includes(entry);
  }
}
