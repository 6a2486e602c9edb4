import { CacheValueError } from '../errors.js';
import { type CacheKey, encodeKey } from '../values/keys.js';
import type { LoadContext } from './cache.interface.js';
import { type CallOptions, parseCallOptions, parseTag, WRITE_OPTIONS } from './call-options.js';
import { Copy } from './copy.js';
import { checkFunction, CoreCache } from './core-cache.js';
import { type Outcome, Unstorable } from './filler.js';
import type { Format } from './format.js';
import { Loads } from './loads.js';
import { LoaderRunner } from './loader-runner.js';
import { SingleSource, type Source } from './sources.js';
import type { Blueprint } from './tiers.js';

/** What value and hash caches have beyond sets: loaders and tags. */
export abstract class LoadingCache<Content> extends CoreCache<Content> {
  protected readonly loads: Loads<Content>;
  protected readonly runner: LoaderRunner;

  constructor(blueprint: Blueprint, format: Format<Content>) {
    super(blueprint, format);
    const { monitor, time, policy } = this.tiers;
    this.loads = new Loads(this.tiers, this.reader);
    this.runner = new LoaderRunner(monitor, time, policy.loadTimeout);
  }

  async invalidateTag(tag: string): Promise<boolean> {
    const encoded = parseTag(tag);
    return this.traced('invalidateTag', 0, () => this.writer.invalidateTag(encoded));
  }

  /** `getOrAdd`, when it is not the usual L1 hit. */
  protected readOrLoad(key: CacheKey, loader: (context: LoadContext) => unknown, options: unknown): Promise<unknown> {
    // Not `async`, which would cost a Redis hit about 5%.
    try {
      const id = encodeKey(key);
      checkFunction(loader, 'The loader');
      const source = new SingleSource(this.runner, key, loader, parseCallOptions(options, WRITE_OPTIONS, true));
      const outcome = this.loads.getOrAdd(id, source);
      return (this.tiers.policy.rehydrate ? this.rehydrating(outcome, source) : outcome).then(valueOf);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  private async rehydrating(pending: Promise<Outcome<Content>>, source: Source): Promise<Outcome<Content>> {
    const began = this.tiers.time.now();
    const outcome = await pending;
    this.loads.rehydrator.consider([outcome], source, began);
    return outcome;
  }

  /** A value that cannot be stored has still superseded the old one, so the key is removed before the call rejects. */
  protected write(
    id: string,
    value: unknown,
    options: CallOptions,
    encode: (value: unknown) => Content,
    store: (id: string, content: Content, options: CallOptions) => Promise<boolean>,
  ): Promise<boolean> {
    let content: Content;
    try {
      content = encode(value);
    } catch (error) {
      if (!(error instanceof CacheValueError) || value === undefined) throw error;
      return this.writer.remove(id).then(() => Promise.reject(error));
    }
    return store(id, content, options);
  }
}

export function valueOf<Content>(outcome: Outcome<Content>): unknown {
  if (outcome instanceof Copy) return outcome.take();
  return outcome instanceof Unstorable ? outcome.value : outcome;
}
