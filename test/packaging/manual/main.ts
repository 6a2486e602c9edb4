import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { closeAll, closeScope, openScope } from '../../rig/index.js';
import { databaseRunners } from './database-runners.js';
import { EXAMPLES, NOT_RUN } from './examples.js';
import { exampleOf, reset } from './kit.js';
import { operationRunners } from './operation-runners.js';
import { usageRunners } from './usage-runners.js';

const runners = { ...usageRunners, ...databaseRunners, ...operationRunners };

after(closeAll);

test('each example has a runner, or a reason to have none', () => {
  assert.deepEqual([...Object.keys(runners), ...Object.keys(NOT_RUN)].sort(), [...EXAMPLES.keys()].sort());
});

for (const [id, runner] of Object.entries(runners)) {
  test(id, { timeout: 180_000 }, async () => {
    openScope();
    try {
      await reset();
      await runner(exampleOf(id));
    } finally {
      await closeScope();
    }
  });
}
