import { Inject, Injectable } from '@nestjs/common';
import type { Topic } from '../topics/topic.interface.js';
import { CacheRegistry } from './cache-registry.js';

/** Serves topics whose names are known only at run time. */
@Injectable()
export class TopicFactory {
  /** @internal */
  constructor(@Inject(CacheRegistry) private readonly registry: CacheRegistry) {}

  /** The topic already defined under this name, or else a new one. */
  get<T = unknown>(name: string): Topic<T> {
    return this.registry.node.topic(name) as Topic<T>;
  }
}
