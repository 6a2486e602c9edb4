import { isDeepStrictEqual } from 'node:util';
import { markId } from '../marks.js';
import { keysOfTrigger } from '../triggers/trigger.sql.js';
import type { CatalogueRows, Column, Relation, Routine } from './rows.js';

/** Tables whose rows can be read or written through one another: partitions, or parents and their children. */
export class Family {
  readonly members: Relation[] = [];
  /** The names under which its changes are logged. Only inheritance has several. */
  readonly roots: Set<string> = new Set();

  private logged: readonly (readonly string[])[] | undefined;

  /** The columns, and pairs of columns, that every member's trigger logs with the types that they have now. */
  get keys(): readonly (readonly string[])[] {
    return (this.logged ??= this.members.map(loggedKeys).reduce(intersect));
  }
}

/** What a database's schema was at one moment. */
export class Catalogue {
  readonly routines: ReadonlyMap<string, Routine>;
  readonly enums: ReadonlySet<string>;
  /** In lower case, the functions that may write, and the relations whose writes may go unreported. */
  readonly writingFunctions: ReadonlySet<string>;
  readonly redirectingRelations: ReadonlySet<string>;
  /** The entries of `except` that name nothing. */
  readonly unmatched: string[] = [];

  private readonly byId: ReadonlyMap<string, Relation>;
  private readonly byName: Map<string, Relation[]> = new Map();
  private readonly families: Map<string, Family> = new Map();
  private readonly excepted: Set<string> = new Set();
  private readonly depths: Map<string, number> = new Map();

  constructor(
    readonly rows: CatalogueRows,
    except: readonly string[],
  ) {
    const { relations, routines, enums } = rows;
    const namesOf = (named: readonly { name: string }[]): Set<string> =>
      new Set(named.map(({ name }) => name.toLowerCase()));
    this.routines = new Map(routines.map((routine) => [routine.name, routine]));
    this.enums = new Set(enums);
    this.writingFunctions = namesOf(routines.filter(({ mayWrite }) => mayWrite));
    this.redirectingRelations = namesOf(relations.filter(({ mayRedirectWrites }) => mayRedirectWrites));
    this.byId = new Map(relations.map((relation) => [relation.id, relation]));
    for (const relation of relations) {
      if (!this.byName.get(relation.name)?.push(relation)) this.byName.set(relation.name, [relation]);
    }
    this.gatherFamilies();
    for (const pattern of except) {
      const matches = matching(relations, pattern);
      if (matches.length === 0) this.unmatched.push(pattern);
      for (const { id } of matches) this.excepted.add(id);
    }
  }

  /** The tables that are to have a trigger. */
  get tables(): Relation[] {
    return this.rows.relations.filter((relation) => relation.kind === 'table' && !this.isExcepted(relation));
  }

  get unwatched(): Relation[] {
    return this.tables.filter((table) => !this.isWatched(table));
  }

  /** Without a schema it is each relation of that name, since a connection may have any `search_path`. */
  find(schema: string | undefined, name: string): readonly Relation[] {
    const named = this.byName.get(name) ?? [];
    return schema === undefined ? named : named.filter((relation) => relation.schema === schema);
  }

  rootOf(relation: Relation): Relation {
    return this.byId.get(relation.root) ?? relation;
  }

  familyOf({ id }: Relation): Family {
    return this.families.get(id) as Family;
  }

  isExcepted({ id, root }: Relation): boolean {
    return this.excepted.has(id) || this.excepted.has(root);
  }

  isWatched({ kind, trigger }: Relation): boolean {
    return kind === 'table' && trigger !== null && this.rows.identity !== null;
  }

  /** Higher where fewer rows are likely to share a value: a project's tasks are fewer than a tenant's. */
  selectivityOf({ isUnique, isEnum, type, distinctValues, references }: Column): number {
    if (isUnique) return Infinity;
    if (distinctValues !== null) return distinctValues;
    if (references) return this.depthOf(references.relation);
    // Indexed text is mostly a status or a category, and a number or a UUID somebody's ID.
    return isEnum ? 0 : type === 'text' ? 0.5 : 1.5;
  }

  /** The marks of all that is defined otherwise in `earlier`. */
  changesSince(earlier: Catalogue): Set<string> {
    const ids = [...this.differencesFrom(earlier), ...earlier.differencesFrom(this)];
    return new Set(ids.flatMap((id) => [markId.anyRow(id), markId.everyRow(id)]));
  }

  private differencesFrom(other: Catalogue): string[] {
    const { relations, routines } = this.rows;
    // A new table may hide one of its name from some connections.
    const names = new Set(
      relations.flatMap(({ id, name, version }) => (other.byId.get(id)?.version === version ? [] : name)),
    );
    const families = new Set(
      relations.flatMap((relation) => (names.has(relation.name) ? this.familyOf(relation) : [])),
    );
    return [
      ...[...families].flatMap(({ roots }) => [...roots]),
      ...routines.flatMap(({ name, version }) =>
        other.routines.get(name)?.version === version ? [] : idOfRoutine(name),
      ),
    ];
  }

  private gatherFamilies(): void {
    const kin = new Map<string, string[]>(this.rows.relations.map(({ id }) => [id, []]));
    for (const { id, root, parents } of this.rows.relations) {
      for (const other of [root, ...parents]) if (kin.get(other)?.push(id)) kin.get(id)?.push(other);
    }
    for (const { id: first } of this.rows.relations) {
      if (this.families.has(first)) continue;
      const [family, reached] = [new Family(), new Set([first])];
      for (const id of reached) {
        const member = this.byId.get(id) as Relation;
        this.families.set(id, family);
        family.members.push(member);
        family.roots.add(member.root);
        for (const other of kin.get(id) ?? []) reached.add(other);
      }
    }
  }

  /** The length of the longest chain of foreign keys that starts at this table. */
  private depthOf(id: string): number {
    if (!this.depths.has(id)) {
      this.depths.set(id, 0);
      const parents = this.byId.get(id)?.columns.flatMap(({ references }) => references?.relation ?? []) ?? [];
      this.depths.set(id, 1 + Math.max(0, ...parents.map((parent) => this.depthOf(parent))));
    }
    return this.depths.get(id) as number;
  }
}

export function idOfRoutine(name: string): string {
  return `${name}()`;
}

function loggedKeys({ trigger, columns }: Relation): string[][] {
  return (trigger ? keysOfTrigger(trigger.keys) : [])
    .filter((key) => key.every(([name, type]) => columns.some((now) => now.name === name && now.type === type)))
    .map((key) => key.map(([name]) => name));
}

function intersect(some: string[][], others: string[][]): string[][] {
  return some.filter((key) => others.some((other) => isDeepStrictEqual(key, other)));
}

/** Letter case counts only where some relation has that very spelling. */
function matching(relations: readonly Relation[], pattern: string): readonly Relation[] {
  const by = (fold: (text: string) => string): Relation[] =>
    relations.filter(({ schema, name }) =>
      [name, `${schema}.${name}`, `${schema}.*`].map(fold).includes(fold(pattern.replaceAll('"', ''))),
    );
  const exact = by((text) => text);
  return exact.length > 0 ? exact : by((text) => text.toLowerCase());
}
