import 'reflect-metadata';
import { Module } from '@nestjs/common';
import { TypeOrmModule } from '@nestjs/typeorm';
import { CachingModule } from 'nestjs-coherent-cache';
import { postgres } from 'nestjs-coherent-cache/postgres';
import { entities } from './entities.js';
import { serve } from './serve.js';
import { TrackerModule } from './tracker.module.js';

const { DATABASE_URL: url, REDIS_URL: redis } = process.env;

@Module({
  imports: [
    TypeOrmModule.forRoot({ type: 'postgres', url, entities }),
    CachingModule.forRoot({
      appName: 'tracker',
      redis,
      // This is why no other file invalidates anything.
      sources: [postgres({ url, install: true })],
      // Listed classes are frozen and shared, and not copied for each hit.
      classes: entities,
    }),
    TrackerModule,
  ],
})
class AppModule {}

await serve(AppModule);
