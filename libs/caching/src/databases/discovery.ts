import { inspect, types } from 'node:util';
import { isMikroOrm } from './mikro-orm.js';
import { isMongooseConnection } from './mongoose.js';
import { originalOf, prisma } from './prisma.js';
import { isDataSource } from './typeorm.js';

/** The clients to follow among an app's providers, and in their fields, where a service often keeps one. */
export function clientsAmong(providers: readonly unknown[]): unknown[] {
  return [...new Set([...providers, ...providers.flatMap(fieldsOf)])].filter(isFollowedByDefault);
}

/** Whether it is a client of TypeORM, Prisma, MikroORM or Mongoose. It runs no getter and no trap of anything else. */
export function isFollowedByDefault(provider: unknown): boolean {
  if (typeof provider !== 'object' || provider === null) return false;
  if (!types.isProxy(provider)) return isDataSource(provider) || isMikroOrm(provider) || isMongooseConnection(provider);
  return standsForPrisma(provider) && prisma.sourceOf(provider) !== undefined;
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
