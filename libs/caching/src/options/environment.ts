import type { CachingOptions } from './caching-options.interface.js';
import { invalidOptions, toBoolean } from './fields.js';

const SEPARATOR = '__';

interface Branch {
  /** The variable that ends here, if any. */
  variable?: { readonly name: string; readonly value: string };
  readonly children: Map<string, Branch>;
}

/**
 * Turns `CACHING__TOPICS__ORDERS__POLL_INTERVAL=1s` into `{ topics: { orders: { pollInterval: '1s' } } }`.
 * Values stay strings, to be checked with the rest of the options.
 */
export function optionsFromEnvironment(environment: Readonly<Record<string, string | undefined>>): CachingOptions {
  const root: Branch = { children: new Map() };
  for (const [name, value] of Object.entries(environment)) {
    const [prefix, ...segments] = name.split(SEPARATOR);
    if (prefix?.toUpperCase() !== 'CACHING' || segments.length === 0 || value === undefined) continue;
    const branch = segments.map(toKey).reduce(childOf, root);
    if (branch.variable && branch.variable.value !== value) {
      throw invalidOptions(`${branch.variable.name} and ${name} set the same option. Keep one.`);
    }
    branch.variable = { name, value };
  }
  return toValue(root, '') as CachingOptions;
}

function toKey(segment: string): string {
  // A segment in mixed case, such as PollInterval, already marks its words.
  const words = (/[a-z]/.test(segment) ? segment : segment.toLowerCase()).split('_');
  const key = words.map((word) => word.charAt(0).toUpperCase() + word.slice(1)).join('');
  // ioredis spells it sentinelTLS.
  return key.charAt(0).toLowerCase() + key.slice(1).replace('Tls', 'TLS');
}

function childOf(branch: Branch, key: string): Branch {
  const child = branch.children.get(key) ?? { children: new Map() };
  branch.children.set(key, child);
  return child;
}

function toValue({ variable, children }: Branch, path: string): unknown {
  if (variable && children.size === 0) return variable.value;
  const object = Object.fromEntries([...children].map(([key, child]) => [key, toValue(child, `${path}.${key}`)]));
  if (!variable) return object;

  // Both CACHING__X and CACHING__X__Y are set: the first is a switch for the second, or the Redis URL.
  const enabled = toBoolean(variable.value);
  if (typeof enabled === 'boolean') return enabled && object;
  if (path === '.redis' && !children.has('url')) return { url: variable.value, ...object };
  throw invalidOptions(`${variable.name} is set both as a value and through ${variable.name}${SEPARATOR}*. Keep one.`);
}
