// Takes over all that could make two runs differ: this process's timers, clocks and chance. Import it before the library.
import asyncHooks, { AsyncResource } from 'node:async_hooks';
import crypto from 'node:crypto';
import { syncBuiltinESMExports } from 'node:module';
import timers from 'node:timers';
import timerPromises from 'node:timers/promises';
import { Chance } from './chance.js';

/** In the year 2100, so that Redis never expires a key by its own clock. */
const EPOCH = 4_102_444_800_000;

const realImmediate = setImmediate;
const RealStorage = asyncHooks.AsyncLocalStorage;

export const realSeconds = (): number => process.uptime();

class Timer extends AsyncResource {
  due = 0;

  constructor(
    private readonly queue: Set<Timer>,
    private readonly callback: () => void,
    private readonly delay: number,
    private readonly repeats: boolean,
  ) {
    super('Timer');
    this.refresh();
  }

  refresh(): this {
    this.due = virtual.elapsed + this.delay;
    this.queue.add(this);
    return this;
  }

  fire(): void {
    this.cancel();
    if (this.repeats) this.refresh();
    this.runInAsyncScope(this.callback);
  }

  cancel(): void {
    this.queue.delete(this);
  }

  ref(): this {
    return this;
  }

  unref(): this {
    return this;
  }
}

class VirtualProcess {
  /** Milliseconds since the history began. */
  elapsed = 0;
  /** Counts the turns of the event loop. */
  turn = 0;
  chance = new Chance(0);
  readonly timers = new Set<Timer>();
  readonly immediates = new Set<Timer>();
  /** Before Node 24 each new storage gives every promise a new shape, so histories use the same ones again. */
  private readonly storages: InstanceType<typeof RealStorage>[] = [];
  private storagesInUse = 0;

  get now(): number {
    return EPOCH + this.elapsed;
  }

  /** Whatever the last history left waiting never runs. */
  reset(seed: number): void {
    this.elapsed = this.turn = 0;
    this.chance = new Chance(~seed);
    this.timers.clear();
    this.immediates.clear();
    for (const storage of this.storages) storage.disable();
    this.storagesInUse = 0;
  }

  storage(): object {
    return (this.storages[this.storagesInUse++] ??= new RealStorage());
  }

  /** Runs all that needs neither time nor the network. */
  async settle(): Promise<void> {
    for (;;) {
      await new Promise(realImmediate);
      this.turn++;
      const [immediate] = this.immediates;
      if (!immediate) return;
      immediate.fire();
    }
  }

  /** Fires the next timer that is due by `until`, or else moves the clock there. */
  fireNext(until: number): boolean {
    let next: Timer | undefined;
    for (const timer of this.timers) if (timer.due <= until && (!next || timer.due < next.due)) next = timer;
    this.elapsed = next?.due ?? until;
    next?.fire();
    return next !== undefined;
  }
}

export const virtual = new VirtualProcess();

export function takeOverProcess(): void {
  type Callback = (...args: unknown[]) => void;
  const timer =
    (repeats: boolean) =>
    (callback: Callback, delay = 1, ...args: unknown[]) =>
      new Timer(virtual.timers, () => callback(...args), Math.max(1, Math.trunc(delay) || 1), repeats);
  const cancel = (handle: unknown) => void (handle instanceof Timer && handle.cancel());
  const fakes = {
    setTimeout: timer(false),
    setInterval: timer(true),
    setImmediate: (callback: Callback, ...args: unknown[]) =>
      new Timer(virtual.immediates, () => callback(...args), 0, false),
    clearTimeout: cancel,
    clearInterval: cancel,
    clearImmediate: cancel,
  };
  Object.assign(globalThis, fakes);
  Object.assign(timers, fakes);
  Object.assign(timerPromises, {
    setImmediate: (value: unknown) => new Promise((resolve) => fakes.setImmediate(resolve, value)),
    setTimeout: (delay: number, value: unknown, { signal }: { signal?: AbortSignal } = {}) =>
      new Promise((resolve, reject) => {
        signal?.throwIfAborted();
        signal?.addEventListener('abort', () => reject(signal.reason));
        fakes.setTimeout(resolve, delay, value);
      }),
  });

  Date.now = () => virtual.now;
  performance.now = () => virtual.elapsed;
  Object.defineProperty(performance, 'timeOrigin', { value: EPOCH });
  Object.defineProperty(performance, 'nodeTiming', { get: () => ({ idleTime: virtual.elapsed }) });

  Math.random = () => virtual.chance.next();
  Object.assign(crypto, {
    randomInt: (limit: number) => virtual.chance.below(limit),
    randomBytes: (size: number) => Buffer.from(Array.from({ length: size }, () => virtual.chance.below(256))),
  });
  Object.assign(asyncHooks, {
    AsyncLocalStorage: Object.setPrototypeOf(function () {
      return virtual.storage();
    }, RealStorage),
  });
  syncBuiltinESMExports();
}
