import { NotFoundException } from '@nestjs/common';
import type { CatalogueRepository } from '../catalogue/catalogue.repository.js';
import type { Product } from '../catalogue/product.js';

/** The one product that the page shows. */
export const SHOWN_ID = 1;

export interface Replica {
  readonly name: string;
  readonly url: string;
  /** Whether its process exists. One that is suspended does not answer, but may yet wake. */
  readonly alive: boolean;
}

/** The value of the button that is in force, by the name of its group. */
export type Switches = Record<string, string>;

export interface Faults {
  shared: Switches;
  replicas: Record<string, Switches>;
  /** For Redis and each replica, a text that changes whenever its state does. */
  states: Record<string, string>;
}

/** The replicas that the page shows, and their database. */
export abstract class Fleet {
  abstract readonly replicas: readonly Replica[];
  /** The faults in force, where there are controls for them. */
  abstract readonly faults?: Faults;

  constructor(private readonly repository: CatalogueRepository) {}

  /** The product as the database has it. A replica's answer will not do, since it may be behind. */
  stored(): Product {
    return this.repository.find([SHOWN_ID])[0]!;
  }
}

export function replicaNamed<Member extends Replica>(replicas: readonly Member[], name: string): Member {
  const replica = replicas.find((candidate) => candidate.name === name);
  if (!replica) throw new NotFoundException('There is no such replica.');
  return replica;
}
