import type { CallHandler } from '@nestjs/common';
import { lastValueFrom } from 'rxjs';
import type { Cache, LoadContext, LoadOptions } from '../caches/cache.interface.js';
import { UNCHECKED } from '../coherence/flight.js';
import { Context } from '../coherence/load-context.js';
import { CacheMismatchError } from '../errors.js';
import type { CacheRegistry } from '../module/cache-registry.js';
import { loadTags } from '../options/call-options.js';
import { nextTurn } from '../time/real-time.js';
import { isReference } from './fingerprint.js';
import { guardReadsOf } from './guard-reads.js';
import { InputWatch } from './input-watch.js';
import { Inputs, spell } from './inputs.js';
import { hasBegun, type HttpRequest, type HttpResponse, listHeader } from './platform.js';
import { PUBLIC_SCOPE, responseKey, unite, variantKey } from './response-key.js';
import type { Route } from './route.js';
import { serialiseOnce } from './serialised-body.js';
import {
  bodyObstacle,
  type HeaderChange,
  headerObstacle,
  replay,
  restoreBody,
  statusObstacle,
  storeBody,
  type StoredResponse,
  watchHeaders,
} from './stored-response.js';

/** How many keys a request tries, when other variants of its URL are under them. */
const MOST_ATTEMPTS = 10;

type Variation = Pick<StoredResponse, 'vary' | 'variant'>;

/** Which other requests a handler's error answers. None, if its client had gone, which may be the cause. */
const failures = new WeakMap<object, Variation | 'abandoned'>();
const crowded = new WeakSet<Route>();

/** Says what the cache did, in the terms of RFC 9211. */
export function reportStatus(response: HttpResponse, parameters: string): void {
  if (!hasBegun(response)) response.header('cache-status', `nestjs-coherent-cache; ${parameters}`);
}

interface Run {
  readonly body: Promise<unknown>;
  readonly changedHeaders: (written: ReadonlySet<string>) => HeaderChange[];
  readonly reads: InputWatch;
  outcome?: 'returned' | 'failed';
}

/** One request to a cached route. The handler is the loader of `getOrAdd`, and runs at most once for it, but for an audit. */
export class Exchange {
  private miss: 'uri-miss' | 'vary-miss' = 'uri-miss';
  /** The last that it has tried. */
  private key: string = '';
  private readonly inputs: Inputs;
  /** What middleware and `@Header` have named in Vary. */
  private readonly declared: readonly string[];
  /** This request's own run of the handler, once it has begun. */
  private run: Run | undefined;
  /** What that run gave the cache to store. */
  private recorded: StoredResponse | undefined;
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
    private readonly registry: CacheRegistry,
  ) {
    this.inputs = new Inputs(route, request, response);
    this.declared = listHeader(response, 'vary');
  }

  /**
   * Resolves to the body. Only a run of the handler shows which inputs a response varies on, so the first variant is
   * under the URL's own key. A request that differs from it has learned some of those inputs, and picks a key by them.
   */
  async answer(cache: Cache<StoredResponse>): Promise<unknown> {
    const urlKey = responseKey(this.route, this.scope, this.request, this.response.statusCode);
    const options = this.loadOptions();
    const loader = (context: LoadContext): Promise<StoredResponse | undefined> => {
      const check = Context.checkOf(context);
      return check ? (this.runAgain(check.cached as StoredResponse) as Promise<StoredResponse>) : this.load();
    };
    let vary = this.declared;
    for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
      this.key = vary.length === 0 ? urlKey : variantKey(urlKey, this.inputs.variantOf(vary), attempt);
      let stored: StoredResponse | undefined;
      try {
        stored = await cache.getOrAdd(this.key, loader, options);
      } catch (error) {
        const failed = isReference(error) ? failures.get(error) : 'abandoned';
        if (!this.run && failed && (failed === 'abandoned' || !this.fits(failed))) {
          if (failed !== 'abandoned') vary = unite(vary, failed.vary);
          continue;
        }
        this.rejected = true;
        if (!this.run) this.report(`fwd=${this.miss}; collapsed`);
        if (error instanceof CacheMismatchError && error.key === this.key) throw this.naming(error);
        throw error;
      }
      // Nothing could be shared, so each request has its own run of the handler.
      if (!stored) return this.forward();
      // The cache hands back the loader's own object only when it has not kept it.
      if (stored === this.recorded) return this.unstored('value');
      if (this.fits(stored)) return this.serve(stored);
      this.miss = 'vary-miss';
      vary = unite(vary, stored.vary);
    }
    this.warnOfVariants(vary);
    return this.unstored('variants');
  }

  /** The key of a route is a digest, and tells a reader nothing. */
  private naming({ message, cache, key, path, cached, fresh }: CacheMismatchError): CacheMismatchError {
    return new CacheMismatchError(`${this.route.use.site}: ${message}`, cache, key, path, cached, fresh);
  }

  private fits({ vary, variant }: Variation): boolean {
    return this.declared.every((name) => vary.includes(name)) && variant === this.inputs.variantOf(vary);
  }

  private serve(stored: StoredResponse): unknown {
    this.served = stored;
    replay(stored, this.response);
    if (this.run?.outcome !== 'returned') this.report(this.run?.outcome ? 'fwd=stale' : 'hit');
    serialiseOnce(stored, this.response);
    return restoreBody(stored);
  }

  private unstored(detail: string): Promise<unknown> {
    const body = this.forward();
    this.reportUnstored(detail);
    return body;
  }

  private warnOfVariants(vary: readonly string[]): void {
    if (crowded.has(this.route)) return;
    crowded.add(this.route);
    const inputs = unite(vary.map(spell)).join(', ');
    this.registry.logger.warn(
      `${this.route.use.site} has too many variants to cache them all. It varies by ${inputs}.`,
    );
  }

  private reportUnstored(detail: string): void {
    this.report(`fwd=${this.miss}; stored=?0; detail=${detail}`);
  }

  /** The result of this request's own run, which is not going to be stored. */
  private forward(): Promise<unknown> {
    if (this.run) return this.run.body;
    this.report(`fwd=${this.miss}`);
    return lastValueFrom(this.next.handle());
  }

  private startRun(): Run {
    if (!this.served) this.report(`fwd=${this.miss}`);
    const changedHeaders = watchHeaders(this.response);
    const reads = this.watchInputs();
    return { changedHeaders, reads, body: reads.run(() => lastValueFrom(this.next.handle())) };
  }

  private async load(): Promise<StoredResponse | undefined> {
    guardReadsOf(this.request)?.useInLoader()();
    // If this is the rehydration of a hit, let the hit go out first. The handler then cannot touch its headers, and
    // what the platform reads in sending it is not put down to the handler.
    await nextTurn();
    if (this.served && !this.canRenew(this.served)) return undefined;
    const run = (this.run ??= this.startRun());
    let body: unknown;
    try {
      body = await run.body;
      run.outcome = 'returned';
    } catch (error) {
      run.outcome = 'failed';
      const vary = unite(this.declared, run.reads.vary);
      if (isReference(error))
        failures.set(error, this.isAbandoned ? 'abandoned' : { vary, variant: this.inputs.variantOf(vary) });
      throw error;
    }
    if (!this.isShareable(run)) return undefined;
    if (this.served) return this.renew(this.served, body, run);
    return this.rejected ? undefined : (this.recorded = this.record(body, run));
  }

  /** For the audit. As with `rehydrate`, a hit goes out first, unless it waits for a strict check. */
  private async runAgain(stored: StoredResponse): Promise<StoredResponse | typeof UNCHECKED> {
    await nextTurn();
    const isTooLate = this.served && this.route.scopedInstances;
    if (isTooLate || !this.canRenew(stored) || !this.fits(stored)) return UNCHECKED;
    const reads = this.watchInputs();
    const body = await reads.run(() => lastValueFrom(this.next.handle()));
    const mayBeCutShort = reads.mayHeedClient && (this.served || this.isAbandoned);
    return mayBeCutShort || bodyObstacle(body) ? UNCHECKED : { ...stored, ...storeBody(body) };
  }

  private watchInputs(): InputWatch {
    return new InputWatch(this.inputs, () => this.served !== undefined || this.rejected);
  }

  private report(status: string): void {
    reportStatus(this.response, `${status}; key="${this.key}"`);
  }

  private get isAbandoned(): boolean {
    return !this.served && this.request.socket?.destroyed === true;
  }

  private isShareable({ reads }: Run): boolean {
    // A handler that has seen its client go may have cut its work short.
    if (reads.mayHeedClient && this.isAbandoned) return false;
    const { uniqueInput } = reads;
    if (uniqueInput === undefined) return true;
    this.registry.core.loaders.refuse(
      `${this.route.use.site} depends on ${spell(uniqueInput)}, which cannot be compared between requests. ` +
        'Give the handler plain data, with no function or #private field in it.',
    );
    if (!this.served) this.reportUnstored('request');
    return false;
  }

  /**
   * Under `rehydrate` and `softTimeout` the handler ends after its response has gone, when the headers that it sets
   * can no longer be seen. Its result is good only if it is a handler that sets none.
   */
  private canRenew(served: StoredResponse): boolean {
    return !this.route.takesResponse && served.headers.length === 0;
  }

  private renew(served: StoredResponse, body: unknown, run: Run): StoredResponse | undefined {
    if (!this.canRenew(served) || bodyObstacle(body)) return undefined;
    return this.varying({ ...storeBody(body), status: served.status, headers: [] }, served.vary, run);
  }

  private record(body: unknown, run: Run): StoredResponse | undefined {
    const { response } = this;
    const obstacle =
      headerObstacle(response, this.scope === PUBLIC_SCOPE) ?? statusObstacle(response) ?? bodyObstacle(body);
    if (obstacle) {
      this.reportUnstored(obstacle);
      return undefined;
    }
    const headers = run.changedHeaders(run.reads.writtenHeaders);
    const content = { ...storeBody(body), status: response.statusCode, headers };
    return this.varying(content, listHeader(response, 'vary'), run);
  }

  /** The getters follow the body, since it may hold the request's headers, which are then read as it is stored. */
  private varying(
    content: Omit<StoredResponse, 'vary' | 'variant'>,
    named: readonly string[],
    run: Run,
  ): StoredResponse {
    const { declared, inputs } = this;
    return {
      ...content,
      get vary() {
        return unite(declared, named, run.reads.vary);
      },
      get variant() {
        return inputs.variantOf(this.vary);
      },
    };
  }

  private loadOptions(): LoadOptions<StoredResponse> {
    const { ttl, tags, resultTags } = this.route.options;
    return {
      ttl: typeof ttl === 'function' ? (stored) => ttl(restoreBody(stored), this.request) : ttl,
      tags: loadTags(
        typeof tags === 'function' ? tags(this.request) : tags,
        resultTags && ((stored) => resultTags(restoreBody(stored as StoredResponse), this.request)),
      ),
    };
  }
}
