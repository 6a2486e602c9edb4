import { CacheConfigurationError } from '../errors.js';

const MAX_NAME_LENGTH = 128;
const CONTROL_CHARACTER = /\p{Cc}/u;

/** Why this cannot name an app, a cache or a topic, or `undefined` when it can. */
export function nameProblem(name: unknown): string | undefined {
  if (typeof name !== 'string' || name.trim() === '') return 'must be a non-empty string.';
  if (name.length > MAX_NAME_LENGTH) return `must have at most ${MAX_NAME_LENGTH} characters.`;
  if (CONTROL_CHARACTER.test(name)) return 'must not contain control characters.';
  if (!name.isWellFormed()) return 'must be well-formed Unicode.';
  return undefined;
}

/** `what` opens the error message, as in "A cache name". */
export function checkName(name: unknown, what: string): string {
  const problem = nameProblem(name);
  if (problem) throw new CacheConfigurationError(`${what} ${problem}`);
  return name as string;
}

/** The form in which configured names are matched, since an environment variable keeps neither case nor dashes. */
export function foldName(name: string): string {
  return name.trim().toLowerCase().replaceAll(/[-_]/g, '');
}
