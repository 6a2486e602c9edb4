import { createHash } from 'node:crypto';
import { z } from 'zod';
import type { Source } from './caching-options.interface.js';

const source = z.custom<Source>(
  (value) => typeof (value as { open?: unknown } | null)?.open === 'function',
  "must be a source, such as postgres({ url }) from 'nestjs-coherent-cache/postgres'.",
);

export const sourcesSchema = z
  .array(source, 'must be a list of sources, such as [postgres({ url })].')
  .refine(
    (sources) => new Set(sources.map(({ name }) => name)).size === sources.length,
    'has two of one name. Give each its own with the option "name".',
  )
  .nullish();

export function tagOfSources(sources: readonly Source[]): string | undefined {
  if (sources.length === 0) return undefined;
  const described = sources.map(({ name, coverage }) => JSON.stringify([name, coverage])).sort();
  return `coherent-cache:sources:${createHash('sha256').update(described.join()).digest('hex').slice(0, 8)}`;
}
