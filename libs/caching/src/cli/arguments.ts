import { parseArgs } from 'node:util';
import { optionsFromEnvironment } from '../options/environment.js';
import { didYouMean, isRecord } from '../options/fields.js';
import { ADDRESS_KEYS } from '../options/redis-settings.js';
import { parseOptions, type RedisSettings, type Settings } from '../options/settings.js';
import type { Terminal } from './terminal.js';

export const HELP: string = `Usage: coherent-cache <command> [options]

Commands:
  list                            The app's caches.
  keys <cache>                    The keys of a cache's valid entries, as inspect and remove take them.
  inspect <cache> <key>           An entry's lifetime, size, tags and dependencies, and whether it is valid.
  remove <cache> <key...>         Removes keys, in every process.
  invalidate-tag <tag>            Invalidates a tag in every cache, in every process.
  clear <cache>                   Empties a cache, in every process.
  watch                           Prints invalidations as they happen, until Ctrl-C.
  doctor                          Tries what the library needs of Redis, and checks the app's sources.
  postgres install                Creates or renews the triggers that make a database a source.
  postgres uninstall              Removes them, and the schema coherent_cache.
  postgres status                 Each table's trigger and key columns. It fails if a trigger is missing.
  postgres sql                    Prints what install would run, for a migration.

Options:
  --redis <url>                   Default: CACHING__REDIS and the CACHING__REDIS__* variables.
  --app <name>                    The appName. Default: CACHING__APP_NAME.
  --json                          Prints JSON. For watch, one object a line.
  --cache <name>                  For invalidate-tag and watch: this cache alone.
  --match <pattern>               For keys: only those that match. * is any text, and ? any character.
  --value                         For inspect: prints the stored value too.
  --literal                       For inspect and remove: a key is plain text, whatever it looks like.
  --url <url>                     For postgres and doctor: the database. Default: DATABASE_URL.
  --except <tables>               For the same: the tables in the app's option "except", parted by commas.
  -h, --help

Write a composite key as JSON, such as '["acme",42]', or as keys prints it. A route's key is in its Cache-Status header.
Put -- before a key that starts with a dash.
The exit code is 0 when it was done, 1 when it was not, and 2 for a mistake in the arguments or variables.`;

const OPTIONS = {
  redis: { type: 'string' },
  app: { type: 'string' },
  json: { type: 'boolean' },
  cache: { type: 'string' },
  match: { type: 'string' },
  value: { type: 'boolean' },
  literal: { type: 'boolean' },
  url: { type: 'string' },
  except: { type: 'string', multiple: true },
  help: { type: 'boolean', short: 'h' },
} as const;

const ACTIONS = ['install', 'uninstall', 'status', 'sql'] as const;

const COMMANDS = {
  list: { operands: [], options: [] },
  keys: { operands: ['<cache>'], options: ['match'] },
  inspect: { operands: ['<cache>', '<key>'], options: ['value', 'literal'] },
  remove: { operands: ['<cache>', '<key...>'], options: ['literal'] },
  'invalidate-tag': { operands: ['<tag>'], options: ['cache'] },
  clear: { operands: ['<cache>'], options: [] },
  watch: { operands: [], options: ['cache'] },
  doctor: { operands: [], options: ['url', 'except'] },
  postgres: { operands: [`<${ACTIONS.join('|')}>`], options: ['url', 'except'] },
} satisfies Record<string, { operands: string[]; options: (keyof typeof OPTIONS)[] }>;

/** A laptop is further from Redis than the app is. */
const DEFAULT_TIMEOUT = '5s';

export class UsageError extends Error {}

export interface PostgresTarget {
  readonly url: string;
  readonly except: readonly string[];
}

export interface PostgresInvocation {
  readonly command: 'postgres';
  readonly action: (typeof ACTIONS)[number];
  readonly target: PostgresTarget;
}

export interface Invocation {
  readonly command: Exclude<keyof typeof COMMANDS, 'postgres'>;
  readonly operands: readonly string[];
  readonly cache?: string;
  readonly match?: string;
  readonly value?: boolean;
  readonly literal?: boolean;
  /** `isImplied` if it comes from DATABASE_URL, which an app without a source may have too. */
  readonly database?: { readonly target: PostgresTarget; readonly isImplied: boolean };
  readonly settings: Settings & { readonly redis: RedisSettings };
}

/** `undefined` asks for help. */
export function readArguments(
  args: string[],
  environment: Terminal['environment'],
): Invocation | PostgresInvocation | undefined {
  const { values, positionals } = parse(args);
  const { redis, app, json: _, help, ...own } = values;
  const [name, ...operands] = positionals;
  if (help || name === 'help') return undefined;
  const command = oneOf(Object.keys(COMMANDS) as (keyof typeof COMMANDS)[], 'The command', name);
  const expected: { operands: string[]; options: string[] } = COMMANDS[command];
  const most = expected.operands.at(-1)?.includes('...') ? Infinity : expected.operands.length;
  if (operands.length < expected.operands.length || operands.length > most)
    throw new UsageError(`Usage: coherent-cache ${[command, ...expected.operands].join(' ')}`);
  // An option that was ignored could make a command reach further than was meant.
  const stray = Object.keys(own).find((option) => !expected.options.includes(option));
  if (stray) throw new UsageError(`${command} takes no --${stray}.`);
  const { url = environment.DATABASE_URL, except = [], ...rest } = own;
  const target = url
    ? {
        url,
        except: except
          .flatMap((names) => names.split(','))
          .map((name) => name.trim())
          .filter(Boolean),
      }
    : undefined;
  if (command !== 'postgres') {
    const database = target && { target, isImplied: own.url === undefined };
    return { command, operands, ...rest, database, settings: settingsOf(redis, app, environment) };
  }
  const action = oneOf(ACTIONS, 'What follows postgres', operands[0]);
  // Either would suggest that the rest is spared.
  if (action === 'uninstall' && (own.except || app))
    throw new UsageError('postgres uninstall takes no --except or --app: it removes all triggers, for every app.');
  if (!target) throw new UsageError('Name the database with --url or DATABASE_URL.');
  return { command, action, target };
}

function parse(args: string[]): ReturnType<typeof parseArgs<{ options: typeof OPTIONS; allowPositionals: true }>> {
  try {
    return parseArgs({ args, options: OPTIONS, allowPositionals: true });
  } catch (error) {
    throw new UsageError((error as Error).message);
  }
}

function oneOf<Name extends string>(names: readonly Name[], subject: string, name: string = ''): Name {
  const found = names.find((known) => known === name.toLowerCase());
  if (found) return found;
  // What stands there is not repeated, since it may be a URL with a password.
  throw new UsageError(`${subject} must be one of: ${names.join(', ')}.${didYouMean(name, names)} See --help.`);
}

/** `--redis` replaces the address in the variables, and keeps the rest of them, such as the password and the prefix. */
function settingsOf(
  url: string | undefined,
  app: string | undefined,
  environment: Terminal['environment'],
): Invocation['settings'] {
  const options = optionsFromEnvironment(environment);
  const replaced: readonly string[] = [...ADDRESS_KEYS, 'port', 'name'];
  const kept = Object.entries(isRecord(options.redis) ? options.redis : {}).filter(([key]) => !replaced.includes(key));
  const redis = url === undefined ? options.redis : { ...Object.fromEntries(kept), url };
  const appName = app ?? options.appName;
  if (!appName) throw new UsageError('Name the app with --app or CACHING__APP_NAME.');
  const settings = parseOptions({
    timeout: DEFAULT_TIMEOUT,
    ...options,
    appName,
    ...(redis !== undefined && { redis }),
  });
  if (!settings.redis) throw new UsageError('Name the server with --redis or CACHING__REDIS.');
  return { ...settings, redis: settings.redis };
}
