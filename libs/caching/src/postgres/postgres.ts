import type { OpenableSource } from '../core/source.js';
import type { Source } from '../options/caching-options.interface.js';
import { parsePostgresOptions, type PostgresOptions } from './options.js';
import { PostgresSource } from './source.js';

/** For the root option `sources`. A committed change to a row then invalidates what loaders have built from it. */
export function postgres(options: PostgresOptions): Source {
  const settings = parsePostgresOptions(options);
  const source: OpenableSource = {
    name: settings.name,
    coverage: settings.except.join().toLowerCase(),
    open: (marks, host) => new PostgresSource(settings, marks, host),
  };
  return source;
}
