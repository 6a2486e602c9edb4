import { Logger, type OnApplicationBootstrap, type OnApplicationShutdown, type OnModuleInit } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import { CachingCore } from '../core/caching-core.js';
import type { BaseCache, CacheDefinition } from '../caches/cache.interface.js';
import { clientsAmong } from '../databases/discovery.js';
import { CacheConfigurationError } from '../errors.js';
import { didYouMean } from '../options/fields.js';
import { type Settings, unmatchedNames } from '../options/settings.js';
import type { TimeProvider } from '../time/time-provider.js';
import { type CacheUse, isDecorated, usesOf } from './cache-uses.js';
import { otherCopyHint, RootToken } from './copies.js';
import { checkInjectedKinds } from './injected-kinds.js';
import { SharedMethods } from './shared-methods.js';
import { afterHook, type StartHook } from './start-hooks.js';
import { getCacheToken } from './tokens.js';

/** A name, which refers to whatever definition the app gives it, or a definition. */
export type CacheFeature = string | CacheDefinition;

/** Provides the arguments of one `forFeature` call. */
export const CACHE_FEATURES: unique symbol = Symbol('cache features');

/** The property through which an instance with decorated methods reaches its own app's registry. */
export const REGISTRY: unique symbol = Symbol('the caches of CachingModule.forRoot()');

export interface RegistryHolder {
  [REGISTRY]?: CacheRegistry;
}

/** One app's core, tied to its modules and its lifecycle. */
@RootToken
export class CacheRegistry implements OnModuleInit, OnApplicationBootstrap, OnApplicationShutdown {
  readonly logger: Logger = new Logger('CachingModule');
  readonly core: CachingCore;
  readonly sharedMethods: SharedMethods = new SharedMethods(() => this.wrappers(), this.logger);
  private readonly definedFeatures: WeakSet<readonly CacheFeature[]> = new WeakSet();

  private constructor(
    private readonly settings: Settings,
    time: TimeProvider,
    private readonly modules: ModulesContainer,
  ) {
    this.core = new CachingCore(settings, time, this.logger);
  }

  static async open(settings: Settings, time: TimeProvider, modules: ModulesContainer): Promise<CacheRegistry> {
    if ([...modules.values()].filter((host) => host.hasProvider(CacheRegistry)).length > 1) {
      throw new CacheConfigurationError(
        `CachingModule.forRoot or forRootAsync is imported more than once. Keep one, and use forFeature elsewhere.${otherCopyHint()}`,
      );
    }
    const registry = new CacheRegistry(settings, time, modules);
    await registry.closingOnFailure(() => {
      for (const client of settings.clients) registry.core.followTransactions(client);
      registry.defineFeatures();
      const cachesByToken = new Map(registry.core.caches().map((cache) => [getCacheToken(cache.name), cache]));
      for (const { metatype } of registry.wrappers()) {
        registry.checkUses(metatype?.prototype);
        if (metatype) checkInjectedKinds(metatype, cachesByToken);
      }
    });
    return registry;
  }

  /** Defines what `forFeature` calls have named and is not yet defined. Lazy modules add to it later. */
  defineFeatures(): void {
    const lists = [...this.modules.values()]
      .map((host) => host.providers.get(CACHE_FEATURES)?.instance as readonly CacheFeature[] | undefined)
      .filter((list) => list !== undefined)
      .filter((list) => !this.definedFeatures.has(list));
    for (const list of lists) this.definedFeatures.add(list);
    // Definitions go first, so that a bare name finds its own whatever the import order.
    for (const feature of lists.flat()) if (typeof feature !== 'string') this.core.get(feature);
    for (const feature of lists.flat()) if (typeof feature === 'string') this.core.get(feature);
  }

  /** The cache that a decorator names. It never defines one, so a misspelt name cannot evict from the wrong cache. */
  cacheFor({ cache: name, kinds, site }: CacheUse): BaseCache {
    const cache = this.core.find(name);
    if (!cache) {
      const hint = didYouMean(name, this.cacheNames());
      throw new CacheConfigurationError(
        `${site} names the cache "${name}", which no CachingModule.forFeature defines.${hint}`,
      );
    }
    if (!kinds.includes(cache.kind)) {
      throw new CacheConfigurationError(
        `${site} needs a ${kinds.join(' or ')} cache, and "${name}" is a ${cache.kind} cache.`,
      );
    }
    return cache;
  }

  /** Nest injects no properties into what `useFactory` and `useValue` provide, so those get the registry here. */
  onModuleInit(): Promise<void> {
    return this.closingOnFailure(() => {
      for (const { instance } of this.wrappers()) {
        if (this.checkUses(instance)) (instance as RegistryHolder)[REGISTRY] ??= this;
      }
      this.sharedMethods.review();
      this.followProviders('onModuleInit');
    });
  }

  async onApplicationBootstrap(): Promise<void> {
    await this.closingOnFailure(() => this.followProviders('onApplicationBootstrap'));
    for (const line of unmatchedNames(this.settings, this.cacheNames(), this.core.topicNames())) this.logger.warn(line);
    return this.closingOnFailure(() => this.core.started());
  }

  /** The last hook, which runs after the HTTP server has drained. */
  onApplicationShutdown(): Promise<void> {
    return this.core.close();
  }

  /** Whether the target has decorated methods. Throws if one of them names a cache that will not do. */
  private checkUses(target: unknown): boolean {
    for (const use of usesOf(target)) this.cacheFor(use);
    return isDecorated(target);
  }

  /** Looks at each provider now, and again after its own `hook`, which may assign a client. */
  private followProviders(hook: StartHook): void {
    if (!this.settings.followTransactions) return;
    const follow = (providers: readonly unknown[]): void => {
      for (const client of clientsAmong(providers)) this.core.followTransactions(client);
    };
    const providers = [...new Set(this.wrappers().map(({ instance }) => instance))].filter((each) => each !== this);
    follow(providers);
    for (const provider of providers) afterHook(provider, hook, () => this.closingOnFailure(() => follow([provider])));
  }

  private cacheNames(): string[] {
    return this.core.caches().map((cache) => cache.name);
  }

  private wrappers(): { readonly metatype: Function | null; readonly instance: unknown }[] {
    return [...this.modules.values()].flatMap((host) => [
      ...host.providers.values(),
      ...host.controllers.values(),
      ...host.injectables.values(),
    ]);
  }

  /** Nest runs no shutdown hook after a failed bootstrap. */
  private async closingOnFailure(step: () => void | Promise<void>): Promise<void> {
    try {
      await step();
    } catch (error) {
      await this.core.close();
      throw error;
    }
  }
}
