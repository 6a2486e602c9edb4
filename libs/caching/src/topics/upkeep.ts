import { filter, merge, type Subscription } from 'rxjs';
import type { Partition } from '../redis/partition.js';
import { TOPIC_SCOPE } from '../redis/scripts/scope.js';
import { Operations } from '../redis/scripts/operations.js';
import type { FeedOwner } from './feed.js';

const ROUNDS_PER_RETENTION = 4;
/** The head is kept alive an hour at a time. */
const LONGEST_INTERVAL = 15 * 60_000;

/** Trims a partition's stream by age, keeps it from expiring while it is read, and resumes unfinished sweeps. */
export function scheduleUpkeep(partition: Partition, topic: FeedOwner, retention: number): Subscription {
  // Where the stream stood at earlier rounds. That tells an entry's age on this clock, whatever the server's says.
  const checkpoints: { at: number; id: string }[] = [];
  const rounds$ = topic.metronome.every(Math.min(retention / ROUNDS_PER_RETENTION, LONGEST_INTERVAL));
  const joins$ = partition.state$.pipe(filter((state) => state === 'up'));

  const oldId = (): string => {
    const now = topic.time.now();
    const newest = partition.membership.witness();
    const isDue = now - (checkpoints.at(-1)?.at ?? -Infinity) >= retention / (2 * ROUNDS_PER_RETENTION);
    if (newest && isDue) checkpoints.push({ at: now, id: newest.id });
    const old = checkpoints.findLastIndex(({ at }) => now - at >= retention);
    return checkpoints.splice(0, old + 1).at(-1)?.id ?? '0-0';
  };

  const runRound = async (): Promise<void> => {
    const marked = await partition.call(Operations.upkeep, TOPIC_SCOPE, [retention === Infinity ? '0-0' : oldId()]);
    if (Array.isArray(marked)) for (const cache of marked) topic.listeners.get(cache as string)?.sweep();
  };

  return merge(rounds$, joins$).subscribe(() => void runRound());
}
