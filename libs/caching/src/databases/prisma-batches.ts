import { AsyncResource } from 'node:async_hooks';
import type { Recording } from '../coherence/loader-watch.js';
import type { Follower } from './follower.js';
import { expectInsides } from './interception.js';

export interface Batching {
  readonly _requestHandler: { readonly dataloader: Batcher };
}

interface Batcher {
  /** Those that wait for the next tick. */
  readonly batches: Record<string, object | undefined>;
  readonly options: {
    batchBy(request: Request): string | undefined;
    singleLoader(request: Request): Promise<unknown>;
    batchLoader(requests: Request[]): Promise<unknown>;
  };
  request(request: Request): Promise<unknown>;
}

interface Request {
  readonly transaction?: { readonly kind: string };
}

interface Batch {
  /** Of its first request. */
  readonly context: AsyncResource;
  /** Once a loader waits for it. */
  recording?: Recording;
}

/**
 * Prisma sends all of a tick's batches in the context of whoever asked first. Each is given that of its own first
 * request, and what it reads is recorded for each loader that it answers.
 */
export function followPrismaBatches(client: Batching, follower: Follower): void {
  expectInsides(client._requestHandler, 'dataloader');
  const { dataloader } = client._requestHandler;
  expectInsides(dataloader, 'batches', 'options');
  expectInsides(dataloader.options, 'batchBy');
  const { loaders } = follower;
  /** By Prisma's list of requests, and by each request. */
  const batches = new WeakMap<object, Batch>();

  follower.intercept(dataloader, 'request', (ask, request) => {
    const answer = ask(request);
    const key = dataloader.options.batchBy(request);
    const list = key && dataloader.batches[key];
    if (!list) return answer;
    const batch = batches.get(list) ?? { context: new AsyncResource('CacheBatch') };
    batches.set(list, batch).set(request, batch);
    return loaders.isRecording ? answer.finally((batch.recording ??= loaders.record(true)).useInLoader()) : answer;
  });

  const dispatch = (request: Request | undefined, load: () => Promise<unknown>): Promise<unknown> => {
    // Prisma may open a transaction for it, and a source has to know that none of the app's code is inside that.
    const send = (): Promise<unknown> => (request?.transaction?.kind === 'itx' ? load() : follower.run(load));
    const batch = request && batches.get(request);
    if (!batch) return send();
    const { context, recording } = batch;
    return context.runInAsyncScope(() => recording?.run(send).finally(() => recording.end()) ?? send());
  };
  follower.intercept(dataloader.options, 'singleLoader', (load, request) => dispatch(request, () => load(request)));
  follower.intercept(dataloader.options, 'batchLoader', (load, requests) =>
    dispatch(requests[0], () => load(requests)),
  );
}
