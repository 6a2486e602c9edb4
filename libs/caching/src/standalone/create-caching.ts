import { Caching } from '../core/caching.js';
import { CachingCore } from '../core/caching-core.js';
import type { CachingOptions } from '../options/caching-options.interface.js';
import { optionsFromEnvironment } from '../options/environment.js';
import { parseOptions } from '../options/settings.js';
import type { CacheLogger } from '../reporting/reporting.interface.js';
import { SystemTimeProvider, type TimeProvider } from '../time/time-provider.js';

/** What Nest would otherwise provide. */
export interface StandaloneServices {
  /** Default: `console`, with every line on stderr. */
  logger?: CacheLogger;
  /** Default: the system's clock. */
  time?: TimeProvider;
}

/** What `CacheFactory` is inside Nest. */
export class StandaloneCaching extends Caching {
  /** Waits for the calls under way and for undelivered invalidations, and then closes the connections. */
  readonly close: () => Promise<void>;

  /** Resolves once it has connected. Rejects with `CacheConfigurationError` if a source is not set up as it has to be. */
  readonly ready: () => Promise<void>;

  /** @internal */
  constructor(core: CachingCore, started: Promise<void>) {
    super(core);
    this.ready = (): Promise<void> => started;
    this.close = (): Promise<void> => core.close();
  }
}

/** A script's stdout is its result. */
const stderrLogger: CacheLogger = { log: toStderr, warn: toStderr, error: toStderr };

function toStderr(message: string): void {
  process.stderr.write(`[caching] ${message}\n`);
}

/** An app's caches, for a worker or a script. Without options it reads the `CACHING__*` variables. */
export function createCaching(
  options: CachingOptions = optionsFromEnvironment(process.env),
  { logger = stderrLogger, time = new SystemTimeProvider() }: StandaloneServices = {},
): StandaloneCaching {
  const settings = parseOptions(options);
  const core = new CachingCore(settings, time, logger);
  try {
    for (const client of settings.clients) core.followTransactions(client);
  } catch (error) {
    void core.close();
    throw error;
  }
  const started = core.started();
  started.catch((error: Error) => logger.error(error.message));
  return new StandaloneCaching(core, started);
}
