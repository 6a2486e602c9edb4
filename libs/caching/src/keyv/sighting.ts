import { AsyncLocalStorage } from 'node:async_hooks';
import type { ForeignLoad, LoaderWatch } from '../coherence/loader-watch.js';

/** What Keyv stores. `expires` is in epoch milliseconds. */
export interface Envelope {
  readonly value?: unknown;
  readonly expires?: number | null;
}

/** What `wrap` saw before it ran its function. Its write is dropped if the key has been deleted since. */
export interface Sighting {
  readonly store: object;
  readonly key: string;
  /** The entry that it is to refresh, or on a miss the token that `delete` takes away. */
  readonly seen: Envelope | string;
  /** Set on a miss with a source on, so that what the function reads is recorded in `load`. */
  readonly loaders?: LoaderWatch;
  load?: ForeignLoad;
  used: boolean;
}

const current = new AsyncLocalStorage<Sighting>();

/** Its subclass's instances are plain objects, as a caller of `wrap` with `raw` expects, and can have private fields. */
// oxlint-disable-next-line typescript/no-extraneous-class -- what its constructor returns is its purpose
class Plain {
  constructor() {
    return {};
  }
}

class SightedEnvelope extends Plain implements Envelope {
  /** An own property, so that it survives a spread. One getter for all, since V8 is slow to give each object its own. */
  private static readonly VALUE: PropertyDescriptor = {
    enumerable: true,
    configurable: true,
    get(this: SightedEnvelope): unknown {
      // The first read is by `wrap`. A later one is by its caller, whose own writes are not conditional.
      const sighting = this.#sighting;
      if (sighting) {
        current.enterWith(sighting);
        sighting.load = sighting.loaders?.enterForeignLoad();
      }
      this.#sighting = undefined;
      return this.#value;
    },
  };

  readonly expires: Envelope['expires'];
  #sighting: Sighting | undefined;
  readonly #value: unknown;

  constructor(sighting: Sighting, envelope: Envelope | undefined) {
    super();
    this.expires = envelope?.expires;
    this.#sighting = sighting;
    this.#value = envelope?.value;
    Object.defineProperty(this, 'value', SightedEnvelope.VALUE);
  }
}

/**
 * To a store, `wrap` is a raw `get` and some time later a `set`, like any other. Async context ties the two together.
 * It cannot be entered in `get`, which runs in the context of whoever called `wrap`, and would claim that caller's own
 * `set` too. The first code of ours that runs in `wrap` alone is the getter of `value`, so a miss has an envelope too.
 */
export function withSighting(sighting: Sighting, envelope: Envelope | undefined): Envelope {
  return new SightedEnvelope(sighting, envelope);
}

/** The sighting for this write, if it is the one that ends a `wrap`. */
export function takeSighting(store: object, key: string): Sighting | undefined {
  const sighting = current.getStore();
  if (sighting?.store !== store || sighting.key !== key || sighting.used) return undefined;
  sighting.used = true;
  return sighting;
}
