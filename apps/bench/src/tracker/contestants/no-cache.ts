import { type SetUp, standIns } from './contestant.js';

export { Cache, InjectCache } from 'nestjs-coherent-cache';
export const { CacheResponse, Cached, CachingModule } = standIns();

export const setUp: SetUp = () => ({});
