import { BadGatewayException } from '@nestjs/common';
import type { CataloguePage, Product, ProductUpdate } from '../catalogue/product.js';
import type { ColdRead, Lifetimes, NodeStatus } from '../status/status.interface.js';
import { SHOWN_ID, type Replica } from './fleet.js';

export const SHOWN_PRODUCT = `/status/products/${SHOWN_ID}`;
/** Longer than a replica waits for Redis, so that an outage does not pass for a dead process. */
const STATUS_TIMEOUT = 3000;
/** Building the page takes many trips to Redis, which may be slow. */
const PAGE_TIMEOUT = 15_000;

export interface Answering {
  replica: Replica;
  status: NodeStatus;
}

interface Question {
  method?: string;
  body?: object;
  timeout?: number;
}

/** Asks a replica from outside, over HTTP, as its customers would. */
export async function ask<Reply>(
  replica: Replica,
  path: string,
  { method, body, timeout = 10_000 }: Question = {},
): Promise<Reply> {
  const { ok, reply } = await fetch(replica.url + path, {
    method,
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(timeout),
  })
    .then(async (response) => ({ ok: response.ok, reply: await response.json() }))
    .catch((cause: unknown) => {
      throw new BadGatewayException(`Replica ${replica.name} did not answer.`, { cause });
    });
  if (!ok) throw new BadGatewayException(`Replica ${replica.name} failed: ${(reply as Error).message}.`);
  return reply as Reply;
}

export function statusOf(replica: Replica): Promise<NodeStatus | undefined> {
  return read(replica, SHOWN_PRODUCT);
}

export async function productOf(replica: Replica): Promise<Product | undefined> {
  return (await statusOf(replica))?.product;
}

export async function pageOf(replica: Replica): Promise<CataloguePage | undefined> {
  const page = read<CataloguePage>(replica, '/catalogue', PAGE_TIMEOUT);
  // Only a replica that shows some sign of life is worth the long wait.
  return Promise.race([page, lifetimesOf(replica).then((answered) => answered && page)]);
}

export function lifetimesOf(replica: Replica): Promise<Lifetimes | undefined> {
  return read(replica, `${SHOWN_PRODUCT}/lifetimes`);
}

/** Reads the product under a key that only requests of the same `run` share. */
export function readCold(replica: Replica, run: string): Promise<ColdRead> {
  return ask(replica, `${SHOWN_PRODUCT}/cold/${run}`);
}

/** The replicas that answer now. Throws if there is none. */
export async function answering(replicas: readonly Replica[]): Promise<[Answering, ...Answering[]]> {
  const asked = await Promise.all(replicas.map(async (replica) => ({ replica, status: await statusOf(replica) })));
  const [first, ...others] = asked.filter((reply): reply is Answering => reply.status !== undefined);
  if (!first) throw new BadGatewayException('No replica answered.');
  return [first, ...others];
}

export function savePrice(writer: Replica, priceCents: number): Promise<ProductUpdate> {
  return ask<ProductUpdate>(writer, SHOWN_PRODUCT, { method: 'PATCH', body: { priceCents } }).catch((cause: Error) => {
    throw new BadGatewayException(`${cause.message} The save is not confirmed, so try it again.`, { cause });
  });
}

/** Gives `undefined` for a replica that does not answer. */
function read<Reply>(replica: Replica, path: string, timeout: number = STATUS_TIMEOUT): Promise<Reply | undefined> {
  return ask<Reply>(replica, path, { timeout }).catch(() => undefined);
}
