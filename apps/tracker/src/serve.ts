import type { Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';

export async function serve(module: Type): Promise<void> {
  const app = await NestFactory.create(module, new FastifyAdapter(), { logger: ['warn', 'error'] });
  // Loopback alone, since callers are taken at their word.
  await app.enableShutdownHooks().listen(process.env.PORT ?? 3000, '127.0.0.1');
  console.log(`The tracker is at ${await app.getUrl()}`);
}
