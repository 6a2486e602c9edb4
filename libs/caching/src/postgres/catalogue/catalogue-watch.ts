import { Coalesced } from '../coalesced.js';
import type { Database } from '../database.js';
import { Catalogue } from './catalogue.js';
import { CATALOGUE, FINGERPRINT } from './catalogue.sql.js';
import type { CatalogueRows } from './rows.js';

export async function readCatalogue(database: Database, except: readonly string[]): Promise<Catalogue> {
  return new Catalogue(await database.json<CatalogueRows>(CATALOGUE), except);
}

/**
 * Keeps one process's catalogue up to date. Each process invalidates what has changed since its own last look, because
 * it may have stored entries by the old catalogue after another had done so.
 */
export class CatalogueWatch {
  catalogue: Catalogue | undefined;

  private readonly checks: Coalesced<Catalogue> = new Coalesced(() => this.compare());
  private trust: (() => void) | undefined;

  constructor(
    private readonly database: Database,
    private readonly except: readonly string[],
    private readonly distrust: () => () => void,
    private readonly invalidate: (ids: Iterable<string> | 'all') => void,
  ) {}

  check(): Promise<Catalogue> {
    return this.checks.run();
  }

  /** Whether it knows of a change that it has not been able to read. */
  get isBehind(): boolean {
    return this.trust !== undefined;
  }

  close(): void {
    this.trust?.();
  }

  private async compare(): Promise<Catalogue> {
    const earlier = this.catalogue;
    if (earlier && !this.trust && (await this.database.run(FINGERPRINT)) === earlier.rows.fingerprint) return earlier;
    // A migration's lock may keep the definition of a view from being read for a long time.
    const catalogue = await readCatalogue(this.database, this.except).catch((error: unknown) => {
      this.trust ??= this.distrust();
      throw error;
    });
    this.catalogue = catalogue;
    if (earlier)
      this.invalidate(catalogue.rows.identity === earlier.rows.identity ? catalogue.changesSince(earlier) : 'all');
    this.trust?.();
    this.trust = undefined;
    return catalogue;
  }
}
