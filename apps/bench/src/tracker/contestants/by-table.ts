// Our cache with no source, and a tag for each table. It has all of our speed, and differs only in what it invalidates.
import { Inject, type NestInterceptor } from '@nestjs/common';
import { APP_INTERCEPTOR } from '@nestjs/core';
import * as ours from 'nestjs-coherent-cache';
import { concatMap } from 'rxjs';
import { entities } from '../../../../tracker/src/entities.js';
import type { SetUp } from './contestant.js';

/** By method or cache. */
const READS: Record<string, string[]> = {
  showTask: ['tasks', 'projects', 'users', 'comments'],
  listTasks: ['tasks', 'users'],
  myTasks: ['tasks', 'projects'],
  listProjects: ['projects'],
  listMembers: ['members', 'users'],
  roleOf: ['members'],
  progress: ['tasks'],
  workload: ['tasks', 'users'],
};

const WRITES: Record<string, string[]> = {
  createTask: ['tasks'],
  updateTask: ['tasks'],
  addComment: ['comments'],
  createProject: ['projects'],
  renameProject: ['projects'],
  deleteProject: ['projects', 'tasks', 'comments'],
  setRole: ['members'],
  renameMe: ['users'],
};

const tagged =
  (decorator: Function) =>
  (options: object): MethodDecorator =>
  (prototype, name, descriptor) =>
    decorator({ ...options, tags: READS[name as string] })(prototype, name, descriptor);

export { Cache, CachingModule } from 'nestjs-coherent-cache';
export const CacheResponse = tagged(ours.CacheResponse);
export const Cached = tagged(ours.Cached);
export const InjectCache = (name: string): ParameterDecorator => Inject(`tagged ${name}`);

const taggedCaches = ['progress', 'workload'].map((name) => ({
  provide: `tagged ${name}`,
  inject: [ours.getCacheToken(name)],
  useFactory: (cache: ours.Cache) => ({
    getOrAdd: (key: ours.CacheKey, load: () => Promise<unknown>) => cache.getOrAdd(key, load, { tags: READS[name] }),
  }),
}));

const invalidator = (caches: ours.CacheFactory): NestInterceptor => ({
  intercept(context, next) {
    const tables = WRITES[context.getHandler().name];
    if (!tables) return next.handle();
    const invalidate = (): Promise<unknown> => Promise.all(tables.map((table) => caches.invalidateTag(table)));
    return next.handle().pipe(concatMap((result: unknown) => invalidate().then(() => result)));
  },
});

export const setUp: SetUp = ({ redis }) => ({
  imports: [
    ours.CachingModule.forRoot({ appName: 'tracker', redis, classes: entities }),
    {
      module: class TaggedCaches {},
      global: true,
      imports: [ours.CachingModule.forFeature('progress', 'workload')],
      providers: taggedCaches,
      exports: taggedCaches,
    },
  ],
  providers: [{ provide: APP_INTERCEPTOR, inject: [ours.CacheFactory], useFactory: invalidator }],
});
