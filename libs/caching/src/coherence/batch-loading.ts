import { types } from 'node:util';
import { CacheArgumentError } from '../errors.js';
import { lookupKey } from '../values/keys.js';
import type { CallOptions } from '../options/call-options.js';
import { nextTick } from '../time/real-time.js';
import { KeyWatch } from './key-watch.js';
import type { LoadContext } from './load-context.js';
import type { LoaderRunner } from './loader-runner.js';
import type { Frame } from './call-context.js';
import type { Check, Flight } from './flight.js';
import type { Loading } from './loading.js';

export interface BatchCall {
  /** The first item of each key. */
  readonly items: ReadonlyMap<string, unknown>;
  readonly keyOf: (item: unknown) => unknown;
  readonly loader: (items: unknown[], context: LoadContext) => unknown;
}

interface Round {
  readonly flights: Flight[];
  readonly values: Promise<Map<string, unknown>>;
  readonly start: () => void;
}

/**
 * Gathers the keys that missed, and calls the loader once all the others are hits or are being loaded elsewhere. It
 * never waits for those, so overlapping batches cannot deadlock.
 */
export class BatchLoading implements Loading {
  readonly single: boolean = false;
  readonly caller: Frame | undefined;
  readonly askedAt: number;
  called: boolean = false;
  interruptions: number = 0;
  loaded: Set<string> | undefined = undefined;
  failure: unknown;
  /** Called when every key has first been looked up. */
  onLookedUp: ((failure: unknown) => void) | undefined;

  private readonly undecided: Set<string> = new Set<string>();
  private round: Round | undefined;
  private starting: boolean = false;

  constructor(
    private readonly runner: LoaderRunner,
    private readonly call: BatchCall,
    readonly options: CallOptions,
    readonly keys: KeyWatch = new KeyWatch((id) => call.keyOf(call.items.get(id))),
  ) {
    this.caller = runner.caller;
    this.askedAt = runner.tick;
  }

  expect(id: string): void {
    this.undecided.add(id);
  }

  pass(id: string): void {
    this.undecided.delete(id);
    if (this.undecided.size === 0) this.startSoon();
  }

  async load(flight: Flight): Promise<unknown> {
    const { key: id } = flight;
    const round = (this.round ??= this.openRound());
    round.flights.push(flight);
    this.loaded?.add(id);
    this.pass(id);
    return (await round.values).get(id);
  }

  inBackground(timeout: number, check?: Check): Loading {
    return new BatchLoading(this.runner.inBackground(timeout, check), this.call, this.options, check && this.keys);
  }

  /** After this tick, so that keys which are decided together are loaded together. */
  private startSoon(): void {
    if (this.starting) return;
    this.starting = true;
    nextTick(() => {
      this.starting = false;
      if (this.undecided.size > 0) return;
      this.onLookedUp?.(this.failure);
      this.round?.start();
      this.round = undefined;
    });
  }

  private openRound(): Round {
    const flights: Flight[] = [];
    let start = (): void => undefined;
    const values = new Promise<void>((resolve) => (start = resolve)).then(() => this.callLoader(flights));
    return { flights, values, start };
  }

  private async callLoader(flights: readonly Flight[]): Promise<Map<string, unknown>> {
    const ids = new Set(flights.map(({ key }) => key));
    const { items, loader } = this.call;
    const missing = [...items].filter(([id]) => ids.has(id));
    const asked = missing.map(([, item]) => item);
    this.called = true;
    const loaded = await this.runner.run((context) => loader(asked, context), [], flights, this);
    if (!types.isMap(loaded)) {
      throw new CacheArgumentError('The loader of getOrAddMany must return a Map from each item to its value.');
    }
    let byKey: Map<string, unknown> | undefined;
    const valueOf = (id: string, item: unknown): unknown =>
      loaded.has(item) ? loaded.get(item) : (byKey ??= this.indexByKey(loaded)).get(id);
    return new Map(missing.map(([id, item]) => [id, valueOf(id, item)]));
  }

  /** A loader may answer `42` for the item `'42'`, or an equal array for a composite key. */
  private indexByKey(loaded: ReadonlyMap<unknown, unknown>): Map<string, unknown> {
    return new Map([...loaded].map(([item, value]) => [lookupKey(this.call.keyOf(item)), value]));
  }
}
