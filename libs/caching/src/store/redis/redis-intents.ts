import { Subscription } from 'rxjs';
import {
  EVERY_CACHE,
  inEveryCache,
  type Mark,
  markName,
  nameOfMark,
  parseMark,
  partitionOfMark,
  widen,
} from '../../local/marks.js';
import type { Partition } from '../../redis/partition/partition.js';
import { readFields } from '../../redis/partition/registry.js';
import { FORGET_INTENT, INTEND, NOTE } from '../../redis/scripts/intents.lua.js';
import { US } from '../../redis/scripts/prelude.lua.js';
import { Unconfirmed } from '../../reporting/unconfirmed.js';
import { clearInterval, setInterval, sleep } from '../../time/real-time.js';
import type { Intent } from '../intents.js';
import { chunksOf } from './chunks.js';
import { invalidationOf, removalOfFields } from './invalidation-requests.js';
import { WorkLock } from './work-lock.js';

/** An owner renews its intents, and others look at them, this often. Both run on real time, like Redis's clock. */
const INTERVAL = 1500;
/** With the interval, this is how soon after its death an owner's intents are carried out. */
const ALIVE_FOR = 6000;
/** Every handshake reads the head, so past this many characters a note there names whole caches. */
const LONGEST_NOTE = 4096;

/** What one transaction has recorded in one partition. */
class Recorded {
  /** By name. */
  readonly replies: Map<string, Promise<boolean>> = new Map();
  /** Each line of the note, by the name that it came with. */
  readonly lines: Map<string, string> = new Map();
  /** Whether Redis may lack some. */
  isIncomplete: boolean = false;

  private readonly wholeCaches: Set<string> = new Set();
  private characters: number = 0;

  note(name: string): void {
    if ((this.characters += name.length) <= LONGEST_NOTE) return void this.lines.set(name, name);
    const cache = parseMark(name)?.cache as string;
    if (this.wholeCaches.size < this.wholeCaches.add(cache).size) this.lines.set(name, markName.all(cache));
  }
}

/** One transaction's intents. Each is kept in the partition of its mark. */
export class RedisIntent implements Intent {
  private readonly recorded: Map<Partition, Recorded> = new Map();
  private readonly renewals: Subscription = new Subscription();

  constructor(
    private readonly owner: string,
    private readonly partitionAt: (index: number) => Partition,
    /** Calls back once every call that has been made so far has been sent. */
    private readonly afterCalls: (callback: () => void) => void,
  ) {}

  record(marks: readonly Mark[], fields?: readonly string[]): Promise<boolean> {
    const intended = fields ? chunksOf(fields).map((some) => [marks[0], ...some].join(US)) : marks;
    const replies = intended.map((mark) => {
      const [partition, name] = [this.partitionAt(partitionOfMark(mark)), nameOfMark(mark)];
      const recorded = this.recorded.get(partition) ?? this.openIn(partition);
      let reply = recorded.replies.get(name);
      if (reply) return reply;
      recorded.note(name);
      recorded.replies.set(name, (reply = this.send(partition, recorded, name, recorded.replies.size > 0)));
      return reply;
    });
    return replies.length === 1
      ? (replies[0] as Promise<boolean>)
      : Promise.all(replies).then((all) => all.every(Boolean));
  }

  /** If Redis does not get this, it has not got the invalidations before it either, and the intents are carried out. */
  close(): void {
    this.renewals.unsubscribe();
    this.afterCalls(() => {
      for (const partition of this.recorded.keys()) void forget(partition, this.owner, '');
    });
  }

  private openIn(partition: Partition): Recorded {
    const recorded = new Recorded();
    this.recorded.set(partition, recorded);
    const timer = setInterval(() => void this.renew(partition, recorded), INTERVAL).unref();
    this.renewals.add(() => clearInterval(timer));
    // The handshake may have found the head gone, and the note with it.
    this.renewals.add(partition.handshakes$.subscribe(() => void this.renew(partition, recorded)));
    return recorded;
  }

  /** Records them all anew if Redis has lost some, or if this process stalled and was taken for dead. */
  private async renew(partition: Partition, recorded: Recorded): Promise<void> {
    const isConfirmed = await this.send(partition, recorded, '', true);
    if (!isConfirmed || this.renewals.closed || !recorded.isIncomplete) return;
    recorded.isIncomplete = false;
    for (const name of recorded.replies.keys()) void this.send(partition, recorded, name, false);
  }

  /** The processes that use the cache of this name, or else of the first, are told to keep watch. */
  private async send(partition: Partition, recorded: Recorded, name: string, shouldExist: boolean): Promise<boolean> {
    const [keys, args] = [keysOf(partition, this.owner), [this.owner, ALIVE_FOR, name, recorded.lines.get(name) ?? '']];
    const named = parseMark(name || (recorded.replies.keys().next().value as string))?.cache;
    const cache = named === EVERY_CACHE ? partition.session.registry.keys().next().value : named;
    const reply = await partition.call({ operation: INTEND, cache, id: '', keys, args });
    if (reply instanceof Unconfirmed || (shouldExist && reply === 0)) recorded.isIncomplete = true;
    return !(reply instanceof Unconfirmed);
  }
}

/** Carries out the intents of owners that have died. It looks only while a partition has any. */
export class IntentWatch {
  /** For each partition that is being watched, whether a new intent has been heard of. */
  private readonly watched: Map<Partition, boolean> = new Map();

  constructor(private readonly shutdown: AbortSignal) {}

  /** With `atOnce`, the first look is now, and the promise is for that one. */
  async watch(partition: Partition, atOnce: boolean = false): Promise<void> {
    if (atOnce && !(await this.look(partition))) return;
    const isWatched = this.watched.has(partition);
    this.watched.set(partition, true);
    if (!isWatched) void this.keepLooking(partition);
  }

  private async keepLooking(partition: Partition): Promise<void> {
    while (this.watched.get(partition) && !this.shutdown.aborted) {
      await sleep(INTERVAL, undefined, { ref: false });
      this.watched.set(partition, false);
      if (await this.look(partition)) this.watched.set(partition, true);
    }
    this.watched.delete(partition);
  }

  /** Whether there were any. A partition that is down gets another look when it is back. */
  private async look(partition: Partition): Promise<boolean> {
    const intents = await intentsIn(partition);
    for (const [owner, [aliveUntil = '']] of intents) {
      if (!(Number(aliveUntil) > partition.session.clock.now())) await this.carryOut(partition, owner, aliveUntil);
    }
    return intents.size > 0;
  }

  private async carryOut(partition: Partition, owner: string, aliveUntil: string): Promise<void> {
    if (!(await new WorkLock(partition, `intent:${owner}`).take())) return;
    const members = await partition.command('SMEMBERS', [keysOf(partition, owner)[1]]);
    // Read afterwards, since the set also goes when its owner ends, or another process has been quicker.
    const [stillUntil, ...noted] = (await intentsIn(partition)).get(owner) ?? [];
    if (!Array.isArray(members) || stillUntil !== aliveUntil) return;
    const names = members.length > 0 ? (members as string[]) : noted;
    const caches = [...partition.session.registry].flatMap(([cache, { kind }]) => (kind === 'set' ? [] : cache));
    const requests = names.flatMap((intended) => {
      const [name = '', ...fields] = intended.split(US);
      const mark = parseMark(name);
      if (!mark) return [];
      if (fields.length > 0) return removalOfFields(mark, fields);
      return (mark.cache === EVERY_CACHE ? caches : [mark.cache]).map((cache) =>
        invalidationOf(partition, { ...mark, cache }),
      );
    });
    const replies = await Promise.all(requests.map((request) => partition.call({ ...request, isForeign: true })));
    if (!replies.some((reply) => reply instanceof Unconfirmed)) await forget(partition, owner, aliveUntil);
  }
}

/** Whether a transaction in any process is going to change one of these marks, or Redis does not say. */
export async function isAnyIntended(partition: Partition, marks: readonly Mark[]): Promise<boolean> {
  const head = await partition.command('HGETALL', [partition.keys.head]);
  if (!Array.isArray(head)) return true;
  const names = new Set(marks.flatMap((mark) => [mark, inEveryCache(mark)]).map(nameOfMark));
  return [...notesIn(readFields(head)).values()].flat().some((line) => {
    const name = line.split(US, 1)[0] as string;
    return names.has(name) || (parseMark(name) !== undefined && names.has(widen(name)));
  });
}

/** For each owner, until when it counts as alive, and what has to be invalidated if its set is lost. */
async function intentsIn(partition: Partition): Promise<Map<string, string[]>> {
  const replies = [ownersOf(partition), partition.keys.head].map((key) => partition.command('HGETALL', [key]));
  const [owners, head] = (await Promise.all(replies)).map((it) => (Array.isArray(it) ? readFields(it) : undefined));
  // Reads do not touch the head, so they would not notice that it is gone.
  if (head?.size === 0) partition.shakeHands();
  const intents = new Map<string, string[]>();
  // Release 0.2.0 leaves no note.
  for (const [owner, aliveUntil] of owners ?? []) intents.set(owner, [aliveUntil, markName.all(EVERY_CACHE)]);
  return new Map([...intents, ...notesIn(head ?? [])]);
}

function notesIn(head: Iterable<[field: string, text: string]>): Map<string, string[]> {
  const notes = [...head].filter(([field]) => field.startsWith(NOTE));
  return new Map(notes.map(([field, note]) => [field.slice(NOTE.length), note.split('\n')]));
}

function forget(partition: Partition, owner: string, aliveUntil: string): Promise<unknown> {
  return partition.call({
    operation: FORGET_INTENT,
    id: '',
    keys: keysOf(partition, owner),
    args: [owner, aliveUntil],
  });
}

function ownersOf({ keys }: Partition): string {
  return `${keys.root}@intents`;
}

function keysOf(partition: Partition, owner: string): [owners: string, names: string] {
  return [ownersOf(partition), `${ownersOf(partition)}/${owner}`];
}
