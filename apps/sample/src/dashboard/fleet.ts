import { BadGatewayException } from '@nestjs/common';

export interface Replica {
  readonly name: string;
  readonly url: string;
}

/** The replicas that the page shows. */
export abstract class Fleet {
  abstract readonly replicas: readonly Replica[];
  /** The faults in force, where there are controls for them. */
  abstract readonly faults?: object;
}

export async function ask<Reply>(replica: Replica, method: string, path: string, body?: object): Promise<Reply> {
  const response = await fetch(replica.url + path, {
    method,
    headers: { 'content-type': 'application/json' },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(10_000),
  }).catch((cause: unknown) => {
    throw new BadGatewayException(`Replica ${replica.name} does not answer.`, { cause });
  });
  const text = await response.text();
  if (!response.ok) throw new BadGatewayException(`Replica ${replica.name} answered ${response.status}: ${text}`);
  return (text === '' ? undefined : JSON.parse(text)) as Reply;
}
