import { setImmediate } from 'node:timers/promises';
import type { CallHandler } from '@nestjs/common';
import { lastValueFrom } from 'rxjs';
import type { Cache, LoadOptions } from '../caches/cache.interface.js';
import { hasBegun, type HttpRequest, type HttpResponse, listHeader } from './platform.js';
import { PUBLIC_SCOPE, responseKey, variantOf } from './response-key.js';
import type { Route } from './route.js';
import {
  bodyObstacle,
  type HeaderChange,
  headerObstacle,
  replay,
  statusObstacle,
  type StoredResponse,
  watchHeaders,
} from './stored-response.js';

/** Says what the cache did, in the terms of RFC 9211. */
export function reportStatus(response: HttpResponse, parameters: string): void {
  if (!hasBegun(response)) response.header('cache-status', `nestjs-coherent-cache; ${parameters}`);
}

interface Run {
  readonly body: Promise<unknown>;
  readonly changedHeaders: () => HeaderChange[];
  outcome?: 'returned' | 'failed';
}

/** One request to a cached route. The handler is the loader of `getOrAdd`, and runs at most once for it. */
export class Exchange {
  private miss: 'uri-miss' | 'vary-miss' = 'uri-miss';
  /** This request's own run of the handler, once it has begun. */
  private run: Run | undefined;
  /** The stored response that this request was answered with. */
  private served: StoredResponse | undefined;
  /** Whether an error has been sent in its place, as after `loadTimeout`. */
  private rejected: boolean = false;

  constructor(
    private readonly route: Route,
    private readonly scope: string,
    private readonly request: HttpRequest,
    private readonly response: HttpResponse,
    private readonly next: CallHandler,
  ) {}

  /** Resolves to the body. `vary` lists the request headers that the response is known to vary on. */
  async answer(cache: Cache<StoredResponse>, vary: readonly string[]): Promise<unknown> {
    const key = responseKey(this.route, this.scope, this.request, vary);
    let stored: StoredResponse | undefined;
    try {
      stored = await cache.getOrAdd(key, () => this.load(), this.loadOptions());
    } catch (error) {
      this.rejected = true;
      if (!this.run) reportStatus(this.response, `fwd=${this.miss}; collapsed`);
      throw error;
    }
    // Nothing could be shared, so each request has its own run of the handler.
    if (!stored) return this.forward().body;
    if (stored.variant === variantOf(this.request, stored.vary)) return this.serve(stored);

    // The handler named more headers in Vary, and this request differs in them. Its entry is under a longer key.
    const added = stored.vary.filter((name) => !vary.includes(name));
    this.miss = 'vary-miss';
    return added.length > 0 ? this.answer(cache, [...vary, ...added]) : this.forward().body;
  }

  private serve(stored: StoredResponse): unknown {
    this.served = stored;
    replay(stored, this.response);
    if (this.run?.outcome !== 'returned') reportStatus(this.response, this.run?.outcome ? 'fwd=stale' : 'hit');
    return stored.body;
  }

  private forward(): Run {
    if (this.run) return this.run;
    if (!this.served) reportStatus(this.response, `fwd=${this.miss}`);
    const changedHeaders = watchHeaders(this.response);
    return (this.run = { changedHeaders, body: lastValueFrom(this.next.handle()) });
  }

  private async load(): Promise<StoredResponse | undefined> {
    // If this is the rehydration of a hit, let the hit go out first, so that the handler cannot touch its headers.
    if (this.route.takesResponse) await setImmediate();
    if (this.served && !this.canRenew(this.served)) return undefined;
    const run = this.forward();
    let body: unknown;
    try {
      body = await run.body;
      run.outcome = 'returned';
    } finally {
      run.outcome ??= 'failed';
    }
    if (this.served) return this.canRenew(this.served) && !bodyObstacle(body) ? { ...this.served, body } : undefined;
    return this.rejected ? undefined : this.record(body, run);
  }

  /**
   * Under `rehydrate` and `softTimeout` the handler ends after its response has gone, when the headers that it sets
   * can no longer be seen. Its result is good only if it is a handler that sets none.
   */
  private canRenew(served: StoredResponse): boolean {
    return !this.route.takesResponse && served.headers.length === 0;
  }

  private record(body: unknown, run: Run): StoredResponse | undefined {
    const { response } = this;
    const obstacle =
      headerObstacle(response, this.scope === PUBLIC_SCOPE) ?? statusObstacle(response) ?? bodyObstacle(body);
    if (obstacle) {
      reportStatus(response, `fwd=${this.miss}; stored=?0; detail=${obstacle}`);
      return undefined;
    }
    const vary = listHeader(response, 'vary');
    return {
      body,
      status: response.statusCode,
      headers: run.changedHeaders(),
      vary,
      variant: variantOf(this.request, vary),
    };
  }

  private loadOptions(): LoadOptions<StoredResponse> {
    const { ttl, tags } = this.route.options;
    return {
      ttl: typeof ttl === 'function' ? ({ body }) => ttl(body, this.request) : ttl,
      tags: typeof tags === 'function' ? tags(this.request) : tags,
    };
  }
}
