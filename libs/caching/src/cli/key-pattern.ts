import { decodeName } from '../values/keys.js';
import { UsageError } from './arguments.js';
import { printKey } from './keys.js';

const PATTERN_TOKEN = /\\[*?]|./gsu;
const JSON_STRING = /"(?:[^"\\]|\\.)*"/g;

/**
 * Tests a key's stored text against a glob, in which only `*` and `?` are special: brackets are common in keys.
 * Redis cannot do this, since it has keys in another form than users write them.
 */
export function matcherOf(pattern: string): (id: string) => boolean {
  if (pattern === '') throw new UsageError('The pattern of --match must not be empty.');
  const runs = [''];
  for (const [token] of pattern.matchAll(PATTERN_TOKEN)) {
    if (token === '*') runs.push('');
    else runs[runs.length - 1] += token === '?' ? '.' : token.replace(/^[$()+.[\\\]^{|}]$/, '\\$&');
  }
  const [first, last] = [runs.shift(), runs.pop()];
  // A lookahead keeps its first match, or else a few stars would take ages over a long key.
  const middle = runs.map((run, at) => `(?=(.*?${run}))\\${at + 1}`).join('');
  const expression = new RegExp(`^${first}${middle}${last === undefined ? '' : `.*${last}`}$`, 'su');
  return (id) => spellingsOf(id).some((text) => expression.test(text));
}

/** As it is printed, and as the app wrote it. A composite key has its numbers stored as strings. */
function spellingsOf(id: string): string[] {
  if (!id.startsWith('~') || id.startsWith('~"')) return [printKey(id), decodeName(id)];
  const json = id.slice(1);
  return [printKey(id), json, json.replace(JSON_STRING, (text) => text.replace(/^"(-?[\d.]+)"$/, '$1'))];
}
