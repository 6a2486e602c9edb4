import type { RedisOptions } from 'ioredis';
import type { Observable } from 'rxjs';
import type { Address } from '../connection/connection.js';

/** Knows which server is the master of a slot. */
export interface Topology {
  /** Stands for the server in logs until one has been found. */
  readonly name: string;
  /** As far as is known. */
  readonly isCluster: boolean;
  /** Emits when a master is known to have changed. */
  readonly changed$: Observable<void>;
  /** Asks anew each time, since it is called only to connect and after trouble. */
  locate(slot: number): Promise<Address>;
  /** Resolves with the partition count of processes that keep the app's keys elsewhere, if there are any. */
  reserve?(): Promise<string | undefined>;
  close(): void;
}

export function nameOf({ host, port }: Address): string {
  return `${host}:${port}`;
}

/** Applies ioredis's `natMap` option to an address that a cluster or a sentinel has announced. */
export function translate(address: Address, { natMap }: RedisOptions): Address {
  const name = nameOf(address);
  return (typeof natMap === 'function' ? natMap(name) : natMap?.[name]) ?? address;
}
