import type { CacheKey } from '../values/keys.js';
import type { LoadContext } from './cache.interface.js';
import type { CallOptions } from './call-options.js';
import type { LoaderRunner } from './loader-runner.js';

/** Where the values of one `getOrAdd` or `getOrAddMany` call come from. The read path asks for them key by key. */
export interface Source {
  readonly options: CallOptions;
  /** Whether the call has one key, and so gets spans of its own. */
  readonly single: boolean;
  /** Whether the loader has been called. */
  readonly called: boolean;
  /** The key may need the loader. It is settled by `load` or `pass`. */
  expect(id: string): void;
  /** The key does not need the loader for now. */
  pass(id: string): void;
  load(id: string): Promise<unknown>;
  /** The same loader, for a rehydration. */
  inBackground(timeout: number): Source;
}

export class SingleSource implements Source {
  readonly single: boolean = true;
  readonly called: boolean = false;

  constructor(
    private readonly runner: LoaderRunner,
    private readonly key: CacheKey,
    private readonly loader: (context: LoadContext) => unknown,
    readonly options: CallOptions,
  ) {}

  expect(): void {}

  pass(): void {}

  load(): Promise<unknown> {
    return this.runner.run(this.loader, this.key, 1);
  }

  inBackground(timeout: number): Source {
    return new SingleSource(this.runner.inBackground(timeout), this.key, this.loader, this.options);
  }
}
