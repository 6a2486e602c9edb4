import 'reflect-metadata';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { TypeOrmModule } from '@nestjs/typeorm';
import { CachingModule } from 'nestjs-coherent-cache';
import { postgres } from 'nestjs-coherent-cache/postgres';
import { entities } from './entities.js';
import { TrackerModule } from './tracker.module.js';

const { DATABASE_URL: url, REDIS_URL: redis, PORT: port = 3000 } = process.env;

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

const app = await NestFactory.create(AppModule, new FastifyAdapter(), { logger: ['warn', 'error'] });
// Loopback alone, since callers are taken at their word.
await app.enableShutdownHooks().listen(port, '127.0.0.1');
console.log(`The tracker is at ${await app.getUrl()}`);
