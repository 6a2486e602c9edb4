import { z } from 'zod';
import {
  field,
  flag,
  invalid,
  isRecord,
  name,
  section,
  text,
  toBoolean,
  validate,
  withoutUnset,
} from '../options/fields.js';

export interface PostgresOptions {
  /** Of the primary, as `pg` takes it. It may lead through PgBouncer. */
  url: string | undefined;
  /** Whether to create and renew the triggers. Without it, a missing one stops start-up. Default: `false`. */
  install?: boolean;
  /** Tables that get no trigger, such as a job queue: `jobs`, `public.jobs` or `queue.*`. Reading one is no source. */
  except?: readonly string[] | null;
  /** For `pg`, where the URL does not say enough: TLS certificates, or a function that gives a fresh password. */
  connection?: { ssl?: boolean | object; password?: string | (() => string | Promise<string>) } | null;
  /** The same in every process of the app. Default: `postgres:` and the database's name. */
  name?: string;
}

export interface PostgresSettings {
  readonly url: string;
  readonly install: boolean;
  readonly except: readonly string[];
  readonly connection: object | undefined;
  readonly name: string;
}

const SUBJECT = 'options of postgres()';

const schema = section({
  url: text,
  install: flag,
  except: field(z.array(z.string('must be the name of a table.').trim(), 'must be a list of tables.'), (input) =>
    typeof input === 'string' ? input.split(',') : input,
  ),
  connection: section({
    ssl: field(
      z.custom((ssl) => typeof ssl === 'boolean' || isRecord(ssl), 'must be true, false or an object.'),
      toBoolean,
    ),
    password: z
      .custom((it) => !it || ['string', 'function'].includes(typeof it), 'must be a string or a function.')
      .optional(),
  }),
  name,
} satisfies Record<keyof PostgresOptions, z.ZodType>);

export function parsePostgresOptions(input: unknown): PostgresSettings {
  const { url, install = false, except = [], connection, name: given } = validate(schema, input, SUBJECT) ?? {};
  if (!url) throw invalid(SUBJECT, 'url is required. Is its environment variable set?');
  // A URL with a socket in its query has no host, which `URL` refuses.
  const database = /^postgres(?:ql)?:\/\/[^/?#]*(?:\/([^?#]*))?/i.exec(url);
  if (!database) throw invalid(SUBJECT, 'url must look like postgres://user:password@host:5432/database.');
  // Part of the password would be taken for the host or the database, which messages name.
  if (/:\/\/[^/?#]*(?:[/#][^?]*|\?[^=]*)@/.test(url))
    throw invalid(
      SUBJECT,
      'url has a password with characters that must be percent-encoded, as by encodeURIComponent.',
    );
  const tables = [...new Set(except.filter(Boolean))].sort();
  return {
    url,
    install,
    except: tables,
    connection: connection && withoutUnset(connection),
    name: given ?? `postgres:${database[1] ?? ''}`,
  };
}
