import type { Connection } from '../../redis/connection/connection.js';
import { ReplyError } from '../../redis/connection/failures.js';
import { escapeGlob, hideBraces, sealOf } from '../../redis/key-layout.js';
import { Burst } from '../../redis/partition/batch.js';
import { Change, type ChangeRequest } from '../../redis/partition/change.js';
import type { Migration } from '../../redis/partition/partition-link.js';
import type { PartitionSession } from '../../redis/partition/partition-session.js';
import { ScriptBatch } from '../../redis/partition/script-batch.js';
import { DELETE_KEY } from '../../redis/scripts/housekeeping.lua.js';
import { readList, writeList } from '../redis/header.js';
import { ADOPT, CATCH_UP, MOVE_SET, SEAL } from './format-one.lua.js';

const KEYS_PER_SCAN = 1000;
const CHANGES_PER_SCRIPT = 128;

/** `<topic>:<cache>:<role>:<id>`, after the partition's root. */
type OldKey = Readonly<Record<'key' | 'cache' | 'role' | 'id', string>>;

/**
 * Moves what a partition holds in format 1 to format 2, before any call is sent there. Each step can be repeated, and
 * the seal comes last. So processes that start together need no lock, and the next one finishes for one that died.
 */
export const migrateFormatOne: Migration = async (connection, session, onProgress) => {
  const { keys, topics, clock } = session;
  const seal = (names: readonly string[], now: number | ''): Promise<unknown> => {
    const declared = [keys.head, keys.guard, keys.beacon, keys.scratch, ...names.map((name) => sealOf(keys, name))];
    return connection.send('EVAL', [SEAL, declared.length, ...declared, now, ...names]);
  };
  const unmigrated = (await seal([...topics], '')) as string[];
  if (unmigrated.length === 0) return;
  for (const topic of unmigrated) await new OldTopic(connection, session, topic, onProgress).migrate();
  await seal(unmigrated, clock.now());
  // Sealing has registered their caches.
  session.hasNews = session.isRenewalDue = true;
};

class OldTopic {
  private readonly head: string;
  private readonly prefix: string;

  constructor(
    private readonly connection: Connection,
    private readonly session: PartitionSession,
    private readonly name: string,
    private readonly onProgress: () => void,
  ) {
    this.head = sealOf(session.keys, name);
    this.prefix = `${session.keys.root}${name}:`;
  }

  async migrate(): Promise<void> {
    const { client, keys, registry } = this.session;
    // Another process may have sealed it since, and then the next script is turned away.
    const count = await this.connection.send('HGET', [this.head, 'partitions']).catch(() => null);
    if (typeof count === 'string' && Number(count) !== client.layout.partitions)
      throw client.disagree(keys.index, count);
    const caches = [...registry].flatMap(([cache, { uses }]) => (uses.has(this.name) ? cache : []));
    const catchUp = { operation: CATCH_UP, keys: [this.head, `${this.prefix}stream`], args: [`format1:${this.name}`] };
    await this.run([...caches, ''].map((cache) => ({ ...catchUp, cache, isForeign: true })));

    for await (const page of this.scan()) {
      await this.run(page.flatMap((old) => (old.role === 's1' ? this.moveOf(old) : [])));
      const entries = page.filter(({ role, cache }) => role === 'e' && registry.get(cache)?.kind !== 'set');
      // A script has to declare the keys of an entry's tags, which the first try tells.
      const tags = await this.run(entries.map((old) => this.adoptionOf(old, [])));
      await this.run(
        entries.flatMap((old, at) => (typeof tags[at] === 'string' ? this.adoptionOf(old, readList(tags[at])) : [])),
      );
    }
    for await (const page of this.scan())
      await this.run(page.flatMap(({ key, role }) => (role === 's1' ? [] : { operation: DELETE_KEY, keys: [key] })));
  }

  private adoptionOf({ key, cache, id }: OldKey, tags: readonly string[]): ChangeRequest {
    const keys = [key, this.head, ...tags.map((tag) => `${this.prefix}${cache}:tag:${tag}`)];
    return { operation: ADOPT, cache, id, tags, keys, args: [cache, id, writeList(tags)] };
  }

  /** A set stays, unless its key has a brace or the cache's sets are under another topic. */
  private moveOf({ key, cache, id }: OldKey): ChangeRequest[] {
    const { keys, registry } = this.session;
    const moved = `${keys.root}${registry.get(cache)?.home || this.name}:${cache}:s1:${hideBraces(id)}`;
    return moved === key ? [] : [{ operation: MOVE_SET, keys: [key, moved] }];
  }

  private async *scan(): AsyncIterable<OldKey[]> {
    const options = ['MATCH', `${escapeGlob(this.prefix)}*:*`, 'COUNT', KEYS_PER_SCAN];
    let [cursor, keys]: [string, string[]] = ['0', []];
    do {
      [cursor, keys] = (await this.connection.send('SCAN', [cursor, ...options])) as [string, string[]];
      this.onProgress();
      yield keys.map((key) => {
        const [cache = '', role = '', ...id] = key.slice(this.prefix.length).split(':');
        return { key, cache, role, id: id.join(':') };
      });
    } while (cursor !== '0');
  }

  /** Runs changes ahead of the partition's pipeline, and gives their replies. Rejects if Redis refuses one. */
  private async run(requests: readonly ChangeRequest[]): Promise<unknown[]> {
    const replies: unknown[] = [];
    const changes = requests.map((request) => new Change(request, (reply) => replies.push(reply)));
    while (replies.length < changes.length) {
      const batch = new ScriptBatch(CHANGES_PER_SCRIPT, new Burst(0));
      for (let next = replies.length; changes[next] && batch.add(changes[next] as Change); next++);
      await batch.send(this.connection, this.session);
      const refusal = batch.answer();
      if (refusal !== undefined) throw new ReplyError(refusal);
      this.onProgress();
    }
    return replies;
  }
}
