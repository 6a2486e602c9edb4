import { defer, finalize, mergeMap, Observable, observable, of } from 'rxjs';
import { CacheArgumentError } from '../errors.js';
import { type DecoratedMethod, joinBatch, MethodCall } from './method-call.js';

/** Each subscription is a call. */
export function observe(start: () => MethodCall): Observable<unknown> {
  return defer(() => {
    const call = start();
    return defer(() => call.result).pipe(
      mergeMap((value) => call.emissions?.replay() ?? of(value)),
      finalize(() => call.end()),
    );
  });
}

/**
 * Stands for a Prisma promise, which starts when it is awaited or joins a batch. It also stands for the result of a method
 * that has not run yet, since a hit cannot tell what that returns. Then it starts at once, and is an observable too.
 */
export class PendingResult {
  private early: MethodCall | undefined = undefined;
  private awaited: Promise<unknown> | undefined = undefined;

  constructor(
    private readonly method: DecoratedMethod,
    private readonly self: unknown,
    private readonly args: unknown[],
  ) {
    if (method.kind) return;
    const early = (this.early = new MethodCall(method, self, args, false));
    const end = (): void => {
      if (!early.demand) early.end();
    };
    void early.result.then(end, (error: unknown) => {
      end();
      // Only a promise fails without anybody having asked for it.
      if (!early.demand && (method.kind ?? 'promise') === 'promise') throw error;
    });
  }

  get [Symbol.toStringTag](): string {
    return 'PrismaPromise';
  }

  // oxlint-disable-next-line unicorn/no-thenable
  then(onValue?: (value: unknown) => unknown, onError?: (error: unknown) => unknown): Promise<unknown> {
    if (!this.awaited) {
      const call = this.claim(true, false);
      this.awaited =
        this.method.kind === 'prisma' ? call.result : call.result.then((value) => call.emissions?.replay() ?? value);
    }
    return this.awaited.then(onValue, onError);
  }

  /** Prisma holds a batch back until all of its members have joined, so the keys can be noted in Redis first. */
  async requestTransaction(batch: object): Promise<unknown> {
    const { method, early } = this;
    if (!method.writes) {
      // A hit would keep the batch waiting for ever, and a batch has to see its own writes.
      if (early) early.demand = batch;
      return joinBatch(method.original.apply(this.self, this.args), batch, method.site);
    }
    if (early?.hasRun && !early.unused) return joinBatch(early.result, batch, method.site);
    const call = this.claim(batch, false);
    await call.result;
    if (call.batched) return call.batched;
    throw new CacheArgumentError(
      `${method.site} was answered by its @Cached, so it cannot join a batch of $transaction.`,
    );
  }

  /** The call that has begun, unless a subscriber is owed one of its own: for a fresh value, or to write again. */
  protected claim(demand: true | object, subscribes: boolean): MethodCall {
    const { early, method } = this;
    const isSpent = method.writes ? early?.demand && method.kind === 'observable' : early?.demand || early?.isOver;
    if (early && !early.unused && !((subscribes || early.emissions) && isSpent)) {
      early.demand = demand;
      return early;
    }
    this.early = undefined;
    return new MethodCall(method, this.self, this.args, demand, early?.unused);
  }
}

// It inherits `catch` and `finally`, which need only `then`.
Object.setPrototypeOf(PendingResult.prototype, Promise.prototype);

/** For a method whose kind of result is not known yet. */
export class UnknownResult extends PendingResult {
  toObservable(): Observable<unknown> {
    return observe(() => this.claim(true, true));
  }
}

for (const name of ['subscribe', 'pipe', 'lift', 'forEach', 'toPromise', observable]) {
  Object.defineProperty(UnknownResult.prototype, name, {
    value(this: UnknownResult, ...args: unknown[]): unknown {
      return Reflect.apply(Reflect.get(Observable.prototype, name) as Function, this.toObservable(), args);
    },
  });
}
