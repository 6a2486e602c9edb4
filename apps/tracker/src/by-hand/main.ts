// The tracker as it would be on a database that cannot announce its changes. Each write invalidates what it changes.
import 'reflect-metadata';
import { Module } from '@nestjs/common';
import { TypeOrmModule } from '@nestjs/typeorm';
import { CachingModule } from 'nestjs-coherent-cache';
import { entities } from '../entities.js';
import { serve } from '../serve.js';
import { TrackerModule } from './tracker.module.js';

const { DATABASE_URL: url, REDIS_URL: redis } = process.env;

@Module({
  imports: [
    TypeOrmModule.forRoot({ type: 'postgres', url, entities }),
    CachingModule.forRoot({
      appName: 'tracker',
      redis,
      // Checks one hit in a hundred against the database, to find a write that forgot to invalidate.
      defaultPolicy: { audit: 0.01 },
      classes: entities,
    }),
    TrackerModule,
  ],
})
class AppModule {}

await serve(AppModule);
