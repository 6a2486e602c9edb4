import { type ConfigFactoryKeyHost, registerAs } from '@nestjs/config';
import type { CachingOptions } from '../options/caching-options.interface.js';
import { optionsFromEnvironment } from '../options/environment.js';

/** Reads `CACHING__*` variables, such as `CACHING__TOPICS__ORDERS__POLL_INTERVAL=1s`, into the `caching` section. */
export const cachingConfig: (() => CachingOptions) & ConfigFactoryKeyHost<CachingOptions> = registerAs(
  'caching',
  (): CachingOptions => optionsFromEnvironment(process.env),
);
