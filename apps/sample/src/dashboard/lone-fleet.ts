import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { HttpAdapterHost } from '@nestjs/core';
import type { CatalogueRepository } from '../catalogue/catalogue.repository.js';
import { Fleet, type Replica } from './fleet.js';

/** This process alone, as the sample runs without the demo. */
export class LoneFleet extends Fleet {
  readonly faults: undefined;

  constructor(
    private readonly host: HttpAdapterHost,
    repository: CatalogueRepository,
  ) {
    super(repository);
  }

  get replicas(): readonly Replica[] {
    const { address, port } = (this.host.httpAdapter.getHttpServer() as Server).address() as AddressInfo;
    return [{ name: 'A', url: `http://${address}:${port}`, alive: true }];
  }
}
