import { type Check, type Flight, UNCHECKED } from '../coherence/flight.js';
import type { Loading } from '../coherence/loading.js';
import { type Copy, unshare } from '../local/copy.js';
import { declines } from '../options/call-options.js';
import type { AuditedCache } from './audited-cache.js';

/** A loader that hangs must not keep its turn for ever. */
const LONGEST_LOAD = 60_000;

/** The text of a loader's `undefined`. No value is encoded like it. */
export const NOTHING: string = '';

/** One run of a call's loader, for entries that are cached. It takes no lease, and stores nothing. */
export class Reload implements Check {
  readonly sourceChecks: Check['sourceChecks'] = [];
  readonly emptySources: Check['emptySources'] = new Set();

  constructor(
    private readonly cache: AuditedCache,
    private readonly copies: readonly Copy[],
    readonly isAwaited: boolean,
  ) {}

  get cached(): unknown {
    return this.copies[0]?.take();
  }

  /** For each copy, the text of what the cache would store now, or `undefined` where the run does not tell. */
  async run(loading: Loading): Promise<(string | undefined | typeof UNCHECKED)[]> {
    const { audits, flights, time } = this.cache;
    const background = loading.inBackground(LONGEST_LOAD, this);
    const opened = this.copies.map(({ key, tags }) => flights.open(key, tags, time.now()));
    for (const { key } of opened) background.expect(key);
    audits.loading++;
    // What the cache cannot store tells as little as a failure.
    const texts = await Promise.all(opened.map((flight) => this.load(flight, background).catch(() => undefined)));
    audits.loading--;
    for (const flight of opened) flights.close(flight);
    return texts;
  }

  private async load(flight: Flight, loading: Loading): Promise<string | undefined | typeof UNCHECKED> {
    const { format, codec } = this.cache;
    const { evidence } = flight;
    const { ttl } = loading.options;
    const value = await loading.load(flight).catch((error: unknown) => {
      if (!loading.single || !saysNotFound(error)) throw error;
    });
    if (value === UNCHECKED) return value;
    evidence.conclude(evidence.tags);
    if (!evidence.standsAsSource) return undefined;
    if (value === undefined) return NOTHING;
    if (value !== null && typeof ttl === 'function' && declines(ttl(value))) return undefined;
    // The cached value has been through the same steps, and an ORM's row may come out of them in another form.
    return codec.encode(unshare(format.decode(format.encode(value))));
  }
}

/** This is how Nest's routes and the ORMs' `findOrFail` say that a row is gone. */
function saysNotFound(error: unknown): boolean {
  const { status, name, code } = Object(error) as Record<string, unknown>;
  return status === 404 || code === 'P2025' || /NotFound|^NoResult|EmptyResult/.test(String(name));
}
