import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onCleanup } from './cleanup.js';

/** An empty folder that cleanup removes. */
export async function scratchFolder(): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), 'coherent-cache-'));
  onCleanup(() => rm(folder, { recursive: true, force: true }));
  return folder;
}
