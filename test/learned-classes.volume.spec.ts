import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { closeAll, startProcess, startRedis } from './rig/index.js';

afterEach(closeAll);
jest.setTimeout(120_000);

describe('a second process', () => {
  it('reads an instance only as a class that it has met, and that has the same code and properties', async () => {
    const { url } = await startRedis();
    const node = async (ready, ...args) => (await startProcess(process.execPath, args, { ready })).ready[1];
    const program = await node(/compiled to (.+)\n/, 'scripts/run.js', 'test/learned-classes/main.ts');
    const run = async (...args) => JSON.parse(await node(/report (.+)\n/, program, url, ...args));

    await run('writer', 'original');
    const readers = ['original', 'otherCode', 'otherProperties', 'original,otherProperties'];
    const reports = await Promise.all(readers.map((classes) => run(classes, classes)));
    expect(reports.map(({ after }) => after)).toEqual(['User: Ada', 'miss', 'miss', 'miss']);
    for (const report of reports) expect(report).toMatchObject({ before: 'miss', logs: [] });
  });
});
