import 'reflect-metadata';
import type { ModuleMetadata } from '@nestjs/common';
import { Test, type TestingModule } from '@nestjs/testing';
import {
  CacheFactory,
  CachingModule,
  getCacheToken,
  TimeProvider,
  TopicFactory,
  type Cache,
  type CacheDefinition,
  type Topic,
} from 'nestjs-coherent-cache';
import { onCleanup } from './cleanup.js';
import { capturingLogger, LogCapture, type LogLine } from './logs.js';

export interface AppOptions extends Pick<ModuleMetadata, 'imports' | 'providers'> {
  options?: Parameters<typeof CachingModule.forRoot>[0];
  caches?: readonly (string | CacheDefinition)[];
  /** Bound to `TimeProvider`. Usually a `FakeTimeProvider`. */
  time?: TimeProvider;
}

export interface TestApp {
  readonly module: TestingModule;
  readonly factory: CacheFactory;
  readonly logs: LogLine[];
  /** One of `caches`. */
  readonly cache: <C = Cache>(name: string) => C;
  readonly topic: <T = unknown>(name: string) => Topic<T>;
  readonly close: () => Promise<void>;
}

/** One node: a Nest app on `CachingModule`, compiled and initialised. */
export async function startApp({
  options,
  caches = [],
  time,
  providers = [],
  imports = [],
}: AppOptions = {}): Promise<TestApp> {
  const capture = new LogCapture();
  let started: TestingModule | undefined;
  const close = onCleanup(() => capture.during(async () => started?.close()).finally(() => capture.end()));
  const module = await capture.during(async () => {
    const compiled = await Test.createTestingModule({
      imports: [CachingModule.forRoot(options), CachingModule.forFeature(...caches), ...imports],
      providers: time ? [{ provide: TimeProvider, useValue: time }, ...providers] : providers,
    })
      .setLogger(capturingLogger)
      .compile();
    return (started = await compiled.init());
  });
  return {
    module,
    factory: module.get(CacheFactory),
    logs: capture.lines,
    cache: (name) => module.get(getCacheToken(name)),
    topic: <T>(name: string) => module.get(TopicFactory).get<T>(name),
    close,
  };
}
