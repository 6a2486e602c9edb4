import type { ParseResult } from 'libpg-query';
import type pg from 'pg';
import { CacheConfigurationError } from '../errors.js';

export type Driver = typeof pg;
export type Parser = (text: string) => ParseResult;

export async function loadDriver(): Promise<Driver> {
  return (await import('pg').catch(missing('pg'))).default;
}

export async function loadParser(): Promise<Parser> {
  const { loadModule, parseSync } = await import('libpg-query').catch(missing('libpg-query'));
  await loadModule();
  return parseSync;
}

function missing(peer: string): (cause: unknown) => never {
  return (cause) => {
    const message = `PostgreSQL as a source needs the package ${peer}, which did not load. Run: npm install pg libpg-query`;
    throw new CacheConfigurationError(message, { cause });
  };
}
