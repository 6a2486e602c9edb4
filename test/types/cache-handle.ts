// Never run. `npm run typecheck` fails on a wrong type here, and on an expected error that does not come.
import { Injectable } from '@nestjs/common';
import type { Decimal } from 'decimal.js';
import { type Observable, of } from 'rxjs';
import type { Repository } from 'typeorm';
import {
  Cache,
  Cached,
  CacheEvict,
  type CacheFactory,
  type CacheOf,
  CachePut,
  CacheResponse,
  CachingModule,
  defineCache,
  type Frozen,
  type HashCache,
  InjectCache,
  type SetCache,
} from 'nestjs-coherent-cache';
import { createTestCache } from 'nestjs-coherent-cache/testing';

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
declare function same<A, B>(verdict: Same<A, B>): void;

interface Product {
  name: string;
  labels: string[];
  seller?: { id: number };
}
declare class Account {
  protected readonly secret: string;
}
type Json = string | number | null | Json[] | { [name: string]: Json };
type Id = string & { brand: 'id' };

declare const product: Product;
declare const factory: CacheFactory;

const products = defineCache<Product>('products');
const drafts = defineCache<Product>({ name: 'drafts', policy: { values: 'copy' } });
const carts = defineCache<Product>({ name: 'carts', kind: 'hash' });
const viewers = defineCache<string>({ name: 'viewers', kind: 'set' });
CachingModule.forFeature(products, carts, viewers, 'pages');

export function handlesGiveTheirCaches(): void {
  const caches = [factory.get(products), factory.get(drafts), factory.get(carts), createTestCache(viewers)] as const;
  same<typeof caches, readonly [Cache<Frozen<Product>>, Cache<Product>, HashCache<Frozen<Product>>, SetCache<string>]>(
    true,
  );
  const untyped = [factory.get('a'), factory.get({ name: 'b' }), factory.get<Product>('c'), createTestCache()] as const;
  same<typeof untyped, readonly [Cache, Cache, Cache<Product>, Cache]>(true);
}

export function frozenTypes(json: Json): Frozen<Json> {
  same<
    Frozen<Product>,
    { readonly name: string; readonly labels: string[]; readonly seller?: { readonly id: number } }
  >(true);
  same<Frozen<[number, string[]]>, [number, string[]]>(true);
  same<Frozen<Map<string, Set<number>>>, Map<string, Set<number>>>(true);
  same<Frozen<{ extra: any }>, { readonly extra: any }>(true);
  same<Frozen<Date | Decimal | Buffer | Account | Id>, Date | Decimal | Buffer | Account | Id>(true);
  same<Frozen<unknown>, unknown>(true);
  return json;
}

export async function resultsAreReadOnly(cache: CacheOf<typeof products>): Promise<void> {
  await cache.set(1, product);
  // @ts-expect-error: not a product
  await cache.set(1, { name: 1 });
  // @ts-expect-error: read-only
  (await cache.get(1))!.name = '';
  // @ts-expect-error: read-only
  cache.peek(1)!.seller!.id = 1;
  const loaded = await cache.getOrAdd(1, async () => product);
  // @ts-expect-error: read-only
  loaded.name = '';
  const many = await cache.getOrAddMany([1], () => new Map([[1, product]]));
  // @ts-expect-error: read-only
  many.get(1)!.labels = [];
}

@Injectable()
export class Consumer {
  @InjectCache(products) readonly property!: CacheOf<typeof products>;

  constructor(
    @InjectCache(products) readonly exact: CacheOf<typeof products>,
    @InjectCache(drafts) readonly spelledOut: Cache<Product>,
    @InjectCache('products') readonly byName: Cache<number>,
    // @ts-expect-error: another type of value
    @InjectCache(products) readonly otherValue: Cache<number>,
    // @ts-expect-error: another kind of cache
    @InjectCache(carts) readonly otherKind: Cache<Frozen<Product>>,
  ) {}

  @Cached({ cache: products, key: (id: number) => id, ttl: (found: Product) => found.labels.length })
  @CacheEvict({ cache: viewers, all: true })
  @CacheResponse({ cache: defineCache('pages'), scope: 'public' })
  async find(_id: number): Promise<Product | null> {
    return product;
  }

  // @ts-expect-error: another type of parameter
  @Cached({ cache: products, key: (id: string) => id })
  async otherParameter(_id: number): Promise<Product> {
    return product;
  }

  // @ts-expect-error: not a product
  @Cached({ cache: products, key: () => 1 })
  // @ts-expect-error: not a product
  @CachePut({ cache: products, key: () => 1 })
  async otherResult(): Promise<number> {
    return 1;
  }
}

// @ts-expect-error: not a value cache
Cached({ cache: carts, key: () => 1 });
// @ts-expect-error: not a value cache
CacheResponse({ cache: viewers, scope: 'public' });

declare class Page<Row> extends Array<Row> {
  total: number;
}
interface Task {
  id: number;
  labels: string[];
  subtasks: Task[];
  span: [Date, Date];
  watchers: Set<string>;
  votes: Map<string, { by: string[] }>;
  history: Page<Product>;
  extra: Json;
}
const tasks = defineCache<Task, [tenant: string, id: number]>('tasks');
const notes = defineCache<string, number>({ name: 'notes', kind: 'hash' });

export async function resultsFitTheirType(
  cache: CacheOf<typeof tasks>,
  task: Task,
  rows: Repository<Product>,
): Promise<Task> {
  await rows.save(await factory.get(products).getOrAdd(1, () => product));
  return cache.getOrAdd(['acme', 1], () => task);
}

export async function keysAreTyped(cache: CacheOf<typeof tasks>, task: Task): Promise<Cache<Frozen<Task>>> {
  await cache.removeMany([['acme', 1]]);
  await cache.getOrAddMany([1], () => new Map([[1, task]]), { key: (id) => ['acme', id] });
  await cache.getOrAddMany([['acme', 1]], (keys) => new Map(keys.map((key) => [key, task])));
  await factory.get(products).get([new Set([1]), new Map([['a', /b/]])]);
  // @ts-expect-error: no tenant
  await cache.remove(42);
  // @ts-expect-error: the other way round
  await cache.get([1, 'acme']);
  // @ts-expect-error: the items are no keys
  await cache.getOrAddMany([1], () => new Map([[1, task]]));
  // @ts-expect-error: not a number
  await factory.get(notes).getField('a', 'b');
  return cache;
}

export class Tasks {
  constructor(@InjectCache(tasks) readonly cache: CacheOf<typeof tasks>) {}

  @Cached({ cache: tasks, key: (tenant: string, id: number) => [tenant, id], ttl: (task: Task) => task.id })
  @CacheEvict({ tags: ['tasks'] })
  @CacheEvict({ cache: notes, key: (_tenant: string, id: number) => id })
  // @ts-expect-error: no tenant
  @CacheEvict({ cache: tasks, key: (_tenant: string, id: number) => id })
  // @ts-expect-error: not a product
  @CachePut({ cache: products, key: () => 1 })
  find(_tenant: string, _id: number): Observable<Task> {
    return of();
  }
}
