import type { IncomingMessage, ServerResponse } from 'node:http';
import { ForbiddenException, StandardSchemaValidationPipe, type DynamicModule, type Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import type { NestExpressApplication } from '@nestjs/platform-express';
import { z } from 'zod';

export const portSchema = z
  .union([z.number(), z.string().trim().min(1).transform(Number)])
  .pipe(z.int().min(0).max(65_535));

export function portFromEnvironment(): number | undefined {
  const { success, data } = portSchema.optional().safeParse(process.env.PORT);
  if (!success) throw new Error(`PORT must be a whole number from 0 to 65535, not "${process.env.PORT}".`);
  return data;
}

/** An app that validates its input and serves the page at `/`. */
export async function createServer(module: Type | DynamicModule): Promise<NestExpressApplication> {
  const app = await NestFactory.create<NestExpressApplication>(module, { forceCloseConnections: true });
  app.use(refuseOtherSites);
  app.useGlobalPipes(new StandardSchemaValidationPipe());
  app.useStaticAssets('apps/sample/public');
  return app;
}

/** Listens on loopback alone, since nothing here asks who is calling. Gives the URL. */
export async function listen(app: NestExpressApplication, port: number): Promise<string> {
  await app.listen(port, '127.0.0.1');
  return app.getUrl();
}

/** Any page open in the user's browser can reach loopback: directly, or under a DNS name that it has rebound. */
function refuseOtherSites(request: IncomingMessage, response: ServerResponse, next: (error?: Error) => void): void {
  const { host = '', origin } = request.headers;
  if (!/^(127\.0\.0\.1|localhost)(:\d+)?$/i.test(host)) {
    return next(new ForbiddenException('Use this server as 127.0.0.1 or localhost.'));
  }
  if (origin !== undefined && origin !== `http://${host}`) {
    return next(new ForbiddenException('Requests from other sites are refused.'));
  }
  response.setHeader('Content-Security-Policy', "default-src 'self'; img-src data:; frame-ancestors 'none'");
  next();
}
