import { Injectable } from '@nestjs/common';
import type { Tier } from '../status/status.interface.js';

const KEPT = 12;

export interface CatchUp {
  replica: string;
  state: 'waiting' | 'caught-up' | 'unknown';
  /** Since the write returned. */
  milliseconds: number;
  tier?: Tier;
}

export type Happening =
  | { type: 'edit'; replica: string; priceCents: number; catchUps: CatchUp[] }
  | { type: 'stampede'; requests: number; loads: number; milliseconds: number }
  | { type: 'fault'; text: string };

/** What happened lately, newest first. */
@Injectable()
export class Timeline {
  entries: (Happening & { at: Date })[] = [];

  add(happening: Happening): void {
    this.entries = [{ ...happening, at: new Date() }, ...this.entries].slice(0, KEPT);
  }
}
