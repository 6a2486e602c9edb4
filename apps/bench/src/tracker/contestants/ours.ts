import { CachingModule } from 'nestjs-coherent-cache';
import { postgres } from 'nestjs-coherent-cache/postgres';
import { entities } from '../../../../tracker/src/entities.js';
import type { SetUp } from './contestant.js';

export * from 'nestjs-coherent-cache';

export const setUp: SetUp = ({ url, redis }) => ({
  imports: [
    CachingModule.forRoot({
      appName: 'tracker',
      redis,
      sources: [postgres({ url, install: true })],
      classes: entities,
    }),
  ],
});
