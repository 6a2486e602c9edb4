import type { PostgresTarget } from './arguments.js';
import type { StoredApp } from './stored-app.js';

/** Promise 10 allows this much. */
const LONGEST_LAG = 6000;
const MOST_NAMES_SHOWN = 20;

export interface Check {
  readonly server: string;
  readonly ability: string;
  /** `limited`: the library does without it. `untried`: it needs something that is missing. */
  readonly status: 'ok' | 'missing' | 'limited' | 'untried';
  readonly cause?: string;
  readonly fix?: string;
  /** Of a source: milliseconds since a process read its changes. */
  readonly lag?: number;
}

/** An app that is not running is no fault, so lag is never `missing`. */
export async function checkLags(app: StoredApp): Promise<Check[]> {
  const checks = [...app.sources].map(async (stored): Promise<Check> => {
    const lag = await app.lagOf(stored);
    const check = { server: decodeURIComponent(stored), ability: 'following changes', lag };
    if (lag <= LONGEST_LAG) return { ...check, status: 'ok' };
    const cause = `no process has read its changes for ${Math.round(lag / 1000)} s`;
    const fix = 'If the app is running, its log or health() has the cause. Until then it may serve old rows.';
    return { ...check, status: 'limited', cause, fix };
  });
  return Promise.all(checks);
}

export async function checkDatabase(target: PostgresTarget): Promise<Check[]> {
  const check = (ability: string, status: Check['status'], cause: string, fix: string): Check =>
    cause ? { server: 'PostgreSQL', ability, status, cause, fix } : { server: 'PostgreSQL', ability, status: 'ok' };
  const { readStatus } = await import('./postgres/status.js');
  try {
    const { installed, tables, notStored } = await readStatus(target);
    const missing = tables.filter(({ trigger }) => trigger === 'missing').map(({ name }) => name);
    const unwatchable = notStored.map(({ name, kind }) => `the ${kind} ${name}`);
    return [
      check(
        'triggers',
        'missing',
        installed ? listing('there is no trigger on', missing) : 'nothing is installed',
        `Run "coherent-cache postgres install", or pass the app's --except.`,
      ),
      check(
        'storing results',
        'limited',
        listing('a result is not stored if it reads', unwatchable),
        'Name them in "except" to rely on lifetimes. The metric cache.source.uncached counts such results.',
      ),
    ];
  } catch (error) {
    const cause = (error as Error).message.replace(/\.$/, '');
    return [check('connection', 'missing', cause, 'Check --url or DATABASE_URL.')];
  }
}

function listing(opening: string, names: readonly string[]): string {
  const rest = names.length > MOST_NAMES_SHOWN ? ` and ${names.length - MOST_NAMES_SHOWN} more` : '';
  return names.length === 0 ? '' : `${opening} ${names.slice(0, MOST_NAMES_SHOWN).join(', ')}${rest}`;
}
