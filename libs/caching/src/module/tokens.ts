import { Inject } from '@nestjs/common';
import { checkName } from '../options/names.js';

/** The token behind `@InjectCache(name)`. */
export function getCacheToken(name: string): string {
  return `Cache(${checkName(name, 'A cache name')})`;
}

/** The token behind `@InjectTopic(name)`. */
export function getTopicToken(name: string): string {
  return `Topic(${checkName(name, 'A topic name')})`;
}

/** Injects a cache that this module has from `CachingModule.forFeature`. */
export function InjectCache(name: string): PropertyDecorator & ParameterDecorator {
  return Inject(getCacheToken(name));
}

/** Injects a topic that this module has from `CachingModule.forFeature({ name, kind: 'topic' })`. */
export function InjectTopic(name: string): PropertyDecorator & ParameterDecorator {
  return Inject(getTopicToken(name));
}
