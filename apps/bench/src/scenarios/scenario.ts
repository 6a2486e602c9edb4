import type { Servers } from '../contestants/contestant.js';
import type { Workload } from '../workload.js';

/** What a contestant's process is told when it starts. */
export interface Setting {
  readonly contestant: string;
  readonly servers: Servers;
  readonly autoPipelining: boolean;
}

export interface Scenario {
  readonly id: string;
  readonly title: string;
  readonly contestants: readonly string[];
  /** Default: one Redis, reached directly. */
  readonly redis?: 'delayed' | 'cluster';
  /** Keys, fields or members that one call handles. Default: 1. */
  readonly items?: number;
  /** The least ratio to the fastest of `rivals` that the project aims for. */
  readonly target?: number;
  /** Default: all peers. */
  readonly rivals?: readonly string[];
  /** Runs in the contestant's process, untimed. */
  prepare(setting: Setting): Promise<Workload>;
}
