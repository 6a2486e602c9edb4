import type { Fields } from '../format.js';
import { refuseNonEnumerable } from '../hidden-state.js';
import { Refusal } from '../refusal.js';
import type { Adapter } from './adapter.js';

interface Manager {
  fork(options: Fields): Manager;
  getEntityFactory(): EntityFactory;
  getUnitOfWork(useContext: false): { clear(): void };
}

interface Comparator {
  prepareEntity(entity: Entity): Fields;
  diffEntities(className: string, before: Fields, after: Fields): Fields;
}

interface EntityFactory {
  getComparator(): Comparator;
  createReference(className: string, key: unknown, options: Fields): Entity;
  create(className: string, data: Fields, options: Fields): Entity;
}

interface Property {
  readonly kind: string;
  readonly ref?: boolean;
  readonly mapToPk?: boolean;
}

interface Relation extends Property {
  readonly name: string;
  readonly mappedBy: string;
}

interface Entity extends Fields {
  readonly __meta: {
    readonly className: string;
    readonly tableName: string;
    readonly embeddable?: boolean;
    readonly relations: readonly Relation[];
    readonly properties: Readonly<Record<string, Property | undefined>>;
  };
  readonly __config: { get(option: 'dbName'): unknown };
  readonly __platform: { usesPivotTable(): boolean };
  readonly __factory: EntityFactory;
  readonly __helper: {
    readonly __em: Manager;
    readonly __originalEntityData?: Fields;
    readonly __initialized: boolean;
    readonly __schema?: string;
    readonly __serializationContext: Fields;
    __populated?: boolean;
    getPrimaryKey(): unknown;
  };
}

interface Collection {
  isPartial(): boolean;
  isDirty(): boolean;
  hydrate(items: Entity[], propagates: boolean, isPartial: boolean): void;
  isInitialized(): boolean;
  getItems(mustBeLoaded?: boolean): Entity[];
  getSnapshot(): Entity[] | undefined;
}

/** One entity of the graph. A relation is the position of another, or a list of positions. */
interface Row {
  readonly className: string;
  readonly key: unknown;
  readonly schema: string | undefined;
  /** Absent for a reference that has not been loaded. */
  readonly columns?: Fields;
  readonly relations: Record<string, number | number[]>;
  /** The collections that a filter has cut short. */
  readonly partial: string[];
  /** Properties that the ORM does not map. */
  readonly others: Fields;
  /** The query's hints, which decide what `toJSON` shows. */
  readonly hints: Fields;
  readonly populated: boolean | undefined;
}

/** The entity managers that copies are rebuilt in. */
export const copyManagers: WeakSet<object> = new WeakSet();

/** An entity is stored with all that it reaches, and rebuilt by the ORM in an entity manager that nobody else has. */
export function mikroOrmAdapter(type: Function): Adapter<Entity, Row[]> | undefined {
  const prototype = type.prototype as Entity;
  if (!Object.hasOwn(prototype, '__meta') || !Object.hasOwn(prototype, '__factory')) return undefined;
  const { tableName, properties } = prototype.__meta;
  let origin: Manager | undefined;
  return {
    seesAllState: true,
    traits: [prototype.__config.get('dbName'), tableName, Object.keys(properties)],
    encode(root) {
      const positions = new Map([[root, 0]]);
      const positionOf = (entity: Entity): number =>
        positions.get(entity) ?? positions.set(entity, positions.size).size - 1;
      // The map grows while it is gone through.
      return Array.from(positions.keys(), (entity) => rowOf(entity, positionOf));
    },
    decode(rows) {
      origin ??= managerOf(prototype.__factory, rows[0] as Row);
      const manager = origin.fork({ disableContextResolution: true });
      copyManagers.add(manager);
      return rebuild(rows, manager.getEntityFactory());
    },
  };
}

/** Whether a flush would write anything for it. */
export function hasUnflushedChanges(instance: object): boolean {
  const entity = instance as Entity;
  if (!entity.__helper.__initialized) return false;
  return hasChangedColumns(entity) || entity.__meta.relations.some((relation) => hasChangedItems(entity, relation));
}

function hasChangedColumns(entity: Entity): boolean {
  const saved = entity.__helper.__originalEntityData;
  if (!saved) return false;
  const comparator = entity.__factory.getComparator();
  const changes = comparator.diffEntities(entity.__meta.className, saved, comparator.prepareEntity(entity));
  return Object.values(changes).some((value) => value !== undefined);
}

function hasChangedItems(owner: Entity, { name, kind, mappedBy }: Relation): boolean {
  const collection = kind === '1:m' || kind === 'm:n' ? (owner[name] as Collection | undefined) : undefined;
  if (!collection?.isDirty()) return false;
  if (kind === 'm:n') return owner.__platform.usesPivotTable();
  // This kind stays dirty after a flush, so the items that have left it have to tell.
  const items = new Set(collection.getItems(false));
  const isUnflushed = (item: Entity): boolean =>
    hasChangedColumns(item) || (item.__helper.__originalEntityData !== undefined && unwrap(item[mappedBy]) === owner);
  return collection.getSnapshot()?.some((item) => !items.has(item) && isUnflushed(item)) ?? false;
}

/** A factory keeps its manager private, but tells the entities that it makes. */
function managerOf(factory: EntityFactory, { className, key, schema }: Row): Manager {
  const manager = factory.createReference(className, key, { merge: true, schema }).__helper.__em;
  manager.getUnitOfWork(false).clear();
  return manager;
}

function rowOf(entity: Entity, positionOf: (entity: Entity) => number): Row {
  const { __meta: meta, __helper: helper } = entity;
  if (helper.__initialized && !helper.__originalEntityData) {
    throw new Refusal(`this ${meta.className} is not a row of the database. Flush it, or convert it to plain data`);
  }
  if (hasUnflushedChanges(entity)) {
    throw new Refusal(`this ${meta.className} has changes that are not flushed. Flush it, or convert it to plain data`);
  }
  refuseUnmapped(entity);
  const { populate, fields, exclude } = helper.__serializationContext;
  const columns: Fields = {};
  const row: Row = {
    className: meta.className,
    key: helper.getPrimaryKey(),
    schema: helper.__schema,
    columns: helper.__initialized ? columns : undefined,
    relations: {},
    partial: [],
    others: {},
    hints: { populate, fields, exclude },
    populated: helper.__populated,
  };
  for (const [name, field] of helper.__initialized ? Object.entries(entity) : []) {
    const property = meta.properties[name];
    const value = property?.ref ? unwrap(field) : field;
    if (!property) row.others[name] = value;
    else if (value === undefined) continue;
    else if (value === null || property.mapToPk || !property.kind.includes(':')) columns[name] = plain(value);
    else if (property.kind.endsWith(':1')) row.relations[name] = positionOf(value as Entity);
    else if ((value as Collection).isInitialized()) {
      row.relations[name] = (value as Collection).getItems().map(positionOf);
      if ((value as Collection).isPartial()) row.partial.push(name);
    }
  }
  return row;
}

/** The ORM hides its own state, and some mapped properties, and makes both again. */
function refuseUnmapped(entity: Entity): void {
  refuseNonEnumerable(entity, (name) => name.startsWith('__') || Object.hasOwn(entity.__meta.properties, name));
}

function unwrap(reference: unknown): unknown {
  const wrapper = reference as { unwrap?(): unknown } | null | undefined;
  return wrapper?.unwrap ? wrapper.unwrap() : reference;
}

/** The ORM makes embeddables from plain data. */
function plain(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(plain);
  if (!(value as Partial<Entity> | null | undefined)?.__meta?.embeddable) return value;
  refuseUnmapped(value as Entity);
  return Object.fromEntries(Object.entries(value as Entity).map(([name, field]) => [name, plain(field)]));
}

function rebuild(rows: Row[], factory: EntityFactory): Entity {
  const entities = rows.map(({ className, key, schema }) =>
    factory.createReference(className, key, { merge: true, schema }),
  );
  for (const [position, row] of rows.entries()) {
    const entity = entities[position] as Entity;
    if (row.columns) {
      const related = Object.entries(row.relations).map(([name, to]) => [
        name,
        typeof to === 'number' ? entities[to] : to.map((item) => entities[item]),
      ]);
      const data = { ...row.columns, ...(Object.fromEntries(related) as Fields) };
      factory.create(row.className, data, { merge: true, refresh: true, recomputeSnapshot: true, schema: row.schema });
    }
    for (const collection of row.partial.map((name) => entity[name] as Collection))
      collection.hydrate(collection.getItems(), true, true);
    Object.defineProperties(entity, Object.getOwnPropertyDescriptors(row.others));
    Object.assign(entity.__helper.__serializationContext, row.hints);
    entity.__helper.__populated = row.populated;
  }
  return entities[0] as Entity;
}
