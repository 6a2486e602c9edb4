import type { Subscription } from 'rxjs';
import { markName } from '../../local/marks.js';
import type { Partition } from '../../redis/partition/partition.js';
import { UNREGISTER } from '../../redis/scripts/housekeeping.lua.js';
import type { Metronome } from '../../time/metronome.js';
import type { Sweeper } from './sweeper.js';

/** Each handshake renews this process's uses, and keeps the head and the guard for two hours. */
const RENEWAL_INTERVAL = 15 * 60_000;
const IN_USE_FOR = 4 * RENEWAL_INTERVAL;

/** Keeps a partition's registry true: renews what this process uses, drops what nobody does, and resumes sweeps. */
export function keepRegistry(partition: Partition, metronome: Metronome, sweeper: Sweeper): Subscription {
  const tidy = (): void => {
    const { registry, clock, keys } = partition.session;
    // The head lasts as long as any mark.
    void partition.command('PTTL', [keys.head]).then((left) => (left === -1 ? sweeper.watchLastingMarks() : undefined));
    for (const [cache, { uses, sweep: isSweepDue }] of registry) {
      if (isSweepDue) void sweeper.sweep(cache);
      const [topic, usedAt] = [...uses].sort(([, one], [, other]) => one - other)[0] ?? [];
      if (topic === undefined || !(clock.now() - Number(usedAt) > IN_USE_FOR)) continue;
      const args = [cache, topic, usedAt as number, Number(uses.size === 1)];
      void partition.call({ operation: UNREGISTER, keys: [keys.beacon, keys.root + markName.all(cache)], args });
    }
  };
  const upkeep = partition.handshakes$.subscribe(() => void partition.whenUp().then(tidy));
  upkeep.add(metronome.every(RENEWAL_INTERVAL).subscribe(() => partition.shakeHands()));
  upkeep.add(partition.lastingMarks$.subscribe(() => void sweeper.watchLastingMarks()));
  return upkeep;
}
