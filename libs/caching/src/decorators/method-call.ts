import { isObservable, type Observable } from 'rxjs';
import { Context } from '../coherence/load-context.js';
import { CacheArgumentError } from '../errors.js';
import { Emissions } from './emissions.js';

export type Method = (this: unknown, ...args: unknown[]) => unknown;

/** An observable and a Prisma promise do nothing until they are used, and a decorated method keeps it so. */
export type ResultKind = 'promise' | 'observable' | 'prisma';

/** A method with all of its cache decorators. */
export interface DecoratedMethod {
  readonly site: string;
  readonly original: Method;
  /** Whether a decorator invalidates or stores after the method. */
  readonly writes: boolean;
  /** Unknown until the method has run, unless its declaration tells. */
  kind: ResultKind | undefined;
  /** Runs the decorators, with `body` as the method. */
  invoke(self: unknown, args: unknown[], body: Body): Promise<unknown>;
  /** Keeps the load that is under way from being stored or shared. */
  refuse(self: unknown, reason: string): void;
}

/** `signal` is that of the load, if the method runs as one. */
export type Body = (self: unknown, args: unknown[], load?: { readonly signal: AbortSignal }) => unknown;

export interface PrismaPromise extends PromiseLike<unknown> {
  requestTransaction(batch: object): PromiseLike<unknown>;
}

/** One pass through the decorators, for a method that may give something other than a promise. */
export class MethodCall {
  readonly result: Promise<unknown>;
  /** What an observable gave, unless that was the one value that is the result. */
  emissions: Emissions | undefined = undefined;
  /** What the method returned, if nobody had asked for it by then. The next pass goes on with it. */
  unused: unknown = undefined;
  /** The method's result, if it has joined a Prisma batch. */
  batched: Promise<unknown> | undefined = undefined;
  hasRun: boolean = false;
  /** Its caller has gone, or has been answered. */
  isOver: boolean = false;

  constructor(
    private readonly method: DecoratedMethod,
    self: unknown,
    args: unknown[],
    /** Whether somebody waits for the result, or the Prisma batch that does. */
    public demand: boolean | object,
    private earlier?: unknown,
  ) {
    this.result = method.invoke(self, args, (instance, values, load) => this.run(instance, values, load));
  }

  private async run(self: unknown, args: unknown[], load: Parameters<Body>[2]): Promise<unknown> {
    const { method } = this;
    // The caller gets its turn to say what it wants.
    if (!this.demand) await Promise.resolve();
    if (load && typeof this.demand === 'object') {
      method.refuse(self, `${method.site} was called for a Prisma batch.`);
      if (!method.writes) return undefined;
    }
    const returned = this.earlier ?? method.original.apply(self, args);
    this.earlier = undefined;
    this.hasRun = true;
    const kind = kindOf(returned);
    if (kind && method.kind !== 'prisma') method.kind = kind;
    // Prisma resolves the earlier members of a batch that it has rolled back, so no decorator may store their results.
    if (typeof this.demand === 'object') {
      this.batched = joinBatch(returned, this.demand, method.site);
      return this.batched.then(() => undefined);
    }
    if (!kind || kind === 'promise') return returned;
    if (!this.demand && method.writes) return void (this.unused = returned);
    return kind === 'prisma' ? returned : this.collect(returned as Observable<unknown>, self, load);
  }

  private async collect(source: Observable<unknown>, self: unknown, load: Parameters<Body>[2]): Promise<unknown> {
    const { method } = this;
    const emissions = new Emissions(source, !method.writes);
    load?.signal.addEventListener('abort', () => emissions.close());
    const sole = await emissions.sole;
    if (sole) return sole.value;
    if (this.isOver || (load && Context.isInBackground(load))) emissions.close();
    else this.emissions = emissions;
    if (load) method.refuse(self, `${method.site} gave an observable that did not end with its first value.`);
    return undefined;
  }

  end(): void {
    this.isOver = true;
    this.emissions?.close();
  }
}

/** What is both is the stand-in of a decorator further in, which does not know yet. */
function kindOf(returned: unknown): ResultKind | undefined {
  if (isPrismaPromise(returned)) return isObservable(returned) ? undefined : 'prisma';
  return isObservable(returned) ? 'observable' : 'promise';
}

function isPrismaPromise(value: unknown): value is PrismaPromise {
  return (value as { [Symbol.toStringTag]?: string } | undefined)?.[Symbol.toStringTag] === 'PrismaPromise';
}

export async function joinBatch(returned: unknown, batch: object, site: string): Promise<unknown> {
  if (isPrismaPromise(returned)) return returned.requestTransaction(batch);
  await returned;
  throw new CacheArgumentError(
    `${site} returned no Prisma promise, so it ran outside the batch of $transaction. Use $transaction with a callback.`,
  );
}
