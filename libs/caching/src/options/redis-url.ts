import { invalidOptions, withoutUnset } from './fields.js';
import { isRedisOption } from './redis-schema.js';

const SECURE_SCHEMES = ['rediss:', 'valkeys:'];
const SCHEMES = ['redis:', 'valkey:', ...SECURE_SCHEMES];
/** `docker run --env-file` and many dashboards keep the quotes of a variable. */
const QUOTED = /^(["'`])(.*)\1$/s;
/** What the consoles of hosted services offer to copy. */
const CLI_COMMAND = /^(?:redis|valkey)-cli( +--tls)? +-u +(\S+)( +--tls)?$/;

/** By what the text looks like. No message repeats any of it, since a part may be the password. */
const MISTAKES: readonly (readonly [RegExp, string])[] = [
  [/^\$[{(]?\w+[)}]?$|^\$\{\{.*\}\}$/, 'It is the name of a variable that was not expanded.'],
  [/^\w+=/, 'It starts with the name of a variable. Give only what follows the "=".'],
  [/^https?:/i, "It is an HTTP address. Use the service's Redis endpoint, not its REST one."],
  [
    /^[^/]*,\s*(password|ssl)=/i,
    'It is a .NET connection string. Give its parts as redis.host, port, password and tls.',
  ],
  [/^(?![a-z+]+:\/\/)/i, 'It does not start with redis:// or rediss://.'],
  [/^(?!(redis|valkey)s?:)/i, 'It has another scheme. Sentinels go in redis.sentinels, and a socket in redis.path.'],
  [/[?&]\w*password=.*[&#@]/is, 'Percent-encode any of & # @ in the password, and check the options after it.'],
  [/:\d+,[^@]*$/, 'It names several servers. Those go in redis.cluster.'],
  [/:\/\/.*[/?#%].*@/s, 'Percent-encode any of / ? # % in the password.'],
];
const PLACEHOLDER = /^(\*{3,}|<[\w -]+>|\$\{\w+\})$/;

/** The options that a URL stands for, not yet checked. `path` names it in messages. */
export function readUrl(pasted: string, path: string): object {
  const [, tlsBefore, argument, tlsAfter] = CLI_COMMAND.exec(unquote(pasted)) ?? [];
  const text = unquote(argument ?? pasted);
  const parts = partsOf(text);
  if (!parts) {
    const mistake = MISTAKES.find(([pattern]) => pattern.test(text))?.[1] ?? 'Its host or port is not valid.';
    throw invalidOptions(
      `${path} must be a URL like redis://user:password@host:6379/0, or rediss:// for TLS. ${mistake}`,
    );
  }
  if (PLACEHOLDER.test(parts.password ?? '')) throw invalidOptions(`${path} has a placeholder for its password.`);
  return tlsBefore || tlsAfter ? { ...parts, tls: true } : parts;
}

function unquote(text: string): string {
  return text.replace(QUOTED, '$2').trim();
}

/** What follows a password in the query, and is no option, may be the rest of it. */
function cutsPasswordShort({ href }: URL): boolean {
  const rest = /[?&]\w*password=[^&#]*(.*)/is.exec(href)?.[1] ?? '';
  return (
    rest.includes('#') ||
    !rest
      .split('&')
      .slice(1)
      .every((pair) => isRedisOption(pair.replace(/=.*/s, '')))
  );
}

function partsOf(text: string): { readonly password?: string } | undefined {
  try {
    const url = new URL(text);
    // An "@" after the host means that a password was cut short, and its rest must not reach a message.
    if (!SCHEMES.includes(url.protocol) || !url.hostname || url.hash || /@/.test(url.pathname + url.search))
      return undefined;
    if (cutsPasswordShort(url)) return undefined;
    const given = withoutUnset({
      host: url.hostname.replace(/^\[(.*)\]$/, '$1'),
      port: url.port || undefined,
      username: decodeURIComponent(url.username) || undefined,
      password: decodeURIComponent(url.password) || undefined,
      db: url.pathname.slice(1) || undefined,
      tls: SECURE_SCHEMES.includes(url.protocol) || undefined,
    });
    // Only in a form does a plus stand for a space.
    return { ...Object.fromEntries(new URLSearchParams(url.search.replaceAll('+', '%2B'))), ...given };
  } catch {
    // The error holds the URL, password and all.
    return undefined;
  }
}
