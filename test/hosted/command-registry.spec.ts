import { expect, it } from '@jest/globals';
import { useFleet } from '../faults/fleet.js';
import { runCommand } from './command.js';

const fleet = useFleet();

it('list leaves out what the library registers for itself', async () => {
  await fleet.node();
  await fleet.redis.client.hset(
    fleet.key('@head'),
    'cache:#memory',
    'value default',
    'use:#memory:default',
    Date.now(),
  );
  const { json } = await runCommand(['--redis', fleet.redis.url, '--app', fleet.appName, 'list', '--json']);
  expect(json.map(({ name }) => name)).toEqual(['groups', 'items', 'rows']);
});
