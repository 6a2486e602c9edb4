import { inspect, types } from 'node:util';
import { isCacheManager } from './cache-manager.js';
import { isAsyncDrizzle } from './drizzle.js';
import { isKnex } from './knex.js';
import { isMikroOrm } from './mikro-orm.js';
import { isMongooseConnection } from './mongoose.js';
import { originalOf, prisma } from './prisma.js';
import { isSequelize } from './sequelize.js';
import { isDataSource } from './typeorm.js';

const CLIENT_TESTS = [
  isDataSource,
  isKnex,
  isAsyncDrizzle,
  isSequelize,
  isMikroOrm,
  isMongooseConnection,
  isCacheManager,
];

/** The clients to follow among an app's providers, and in their fields, where a service often keeps one. */
export function clientsAmong(providers: readonly unknown[]): unknown[] {
  return [...new Set([...providers, ...providers.flatMap(fieldsOf)])].filter(isClient);
}

/** It runs no getter and no trap of anything but a client. */
function isClient(provider: unknown): boolean {
  if (Object(provider) !== provider) return false;
  const candidate = provider as object;
  if (!types.isProxy(candidate)) return CLIENT_TESTS.some((test) => test(candidate));
  return standsForPrisma(candidate) && prisma.sourceOf(candidate) !== undefined;
}

/** A Prisma client is a proxy. Only `inspect` can name the target of one without running its traps. */
function standsForPrisma(proxy: object): boolean {
  return inspect(proxy, { showProxy: true, customInspect: false, depth: 0 }).includes('PrismaClient');
}

function fieldsOf(provider: unknown): unknown[] {
  if (typeof provider !== 'object' || provider === null) return [];
  // A service that extends PrismaClient may keep an extended client in a field.
  if (types.isProxy(provider)) return standsForPrisma(provider) ? fieldsOf(originalOf(provider)) : [];
  if (Array.isArray(provider) || ArrayBuffer.isView(provider)) return [];
  return Object.values(Object.getOwnPropertyDescriptors(provider)).map(({ value }): unknown => value);
}
