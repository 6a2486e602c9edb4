import { join } from 'node:path';
import { afterEach, beforeAll, describe, expect, it } from '@jest/globals';
import { compilePrograms } from './faults/compile-programs.js';
import { closeAll, startProcess, startRedis } from './rig/index.js';

afterEach(closeAll);

describe("node:test's fake timers, which replace those of Node.js itself", () => {
  let program: string;
  beforeAll(async () => void (program = join(await compilePrograms(), '../mocked-timers.js')), 120_000);

  it.each([
    ['before start-up', 'works'],
    ['after start-up', 'works'],
    ['before the import', 'Fake timers were on when nestjs-coherent-cache was loaded'],
  ])('from %s: %s', async (when, outcome) => {
    const args = [program, (await startRedis()).url, when];
    expect((await startProcess(process.execPath, args, { ready: /outcome (.*)\n/ })).ready[1]).toContain(outcome);
  });
});
