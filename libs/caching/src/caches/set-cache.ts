import { CacheArgumentError, CacheUnavailableError } from '../errors.js';
import { type Copy, expirationIn, valueIn } from '../local/copy.js';
import type { Items } from '../local/items.js';
import { LIFETIME_OPTIONS, listOf, parseCallOptions } from '../options/call-options.js';
import { Unconfirmed } from '../reporting/unconfirmed.js';
import type { Edit, Edited } from '../store/entry-store.js';
import { type CacheKey, encodeKey } from '../values/keys.js';
import type { LifetimeOptions, SetCache } from './cache.interface.js';
import { type CachePaths, CoreCache } from './core-cache.js';
import type { SetFormat } from './formats.js';

/** Members that one step pops. If its reply is lost, they are. */
const MOST_POPPED = 1000;

export class CoreSetCache<T> extends CoreCache implements SetCache<T> {
  readonly kind = 'set' as const;

  constructor(
    paths: CachePaths,
    private readonly format: SetFormat,
  ) {
    super(paths);
  }

  async add(key: CacheKey, member: T, options?: LifetimeOptions): Promise<boolean> {
    return (await this.addMany(key, [member], options)) === 1;
  }

  async addMany(key: CacheKey, members: Iterable<T>, options?: LifetimeOptions): Promise<number> {
    const id = encodeKey(key);
    const checked = parseCallOptions(options, LIFETIME_OPTIONS);
    const put = this.format.encode(listOf(members, 'members'));
    const timing = this.writes.timingOf(checked);
    if (!timing && !(await this.writes.remove(id))) throw this.unavailable(new Unconfirmed('it did not confirm'));
    return timing && put.count > 0 ? this.changeMembers('add', id, { put, timing, creates: true }) : 0;
  }

  members(key: CacheKey): Promise<T[]> {
    const copy = this.reads.hit(key);
    return (copy ? this.reads.answer(copy) : this.read(key)) as Promise<T[]>;
  }

  async hasMember(key: CacheKey, member: T): Promise<boolean> {
    const id = encodeKey(key);
    const text = this.format.codec.encodeCanonical(member);
    return (await this.find(id, [text], ({ content }) => (content as Items).texts.has(text))) ?? false;
  }

  async count(key: CacheKey): Promise<number> {
    return (await this.find(encodeKey(key), [], ({ content }) => (content as Items).count)) ?? 0;
  }

  async pop(key: CacheKey): Promise<T | undefined> {
    return (await this.popMany(key, 1))[0];
  }

  async popMany(key: CacheKey, count: number): Promise<T[]> {
    const id = encodeKey(key);
    if (!(Number.isInteger(count) || count === Infinity) || count < 0) {
      throw new CacheArgumentError('The count must be a whole number, and not negative.');
    }
    const members: T[] = [];
    for (let left = count; left > 0; left -= MOST_POPPED) {
      const wanted = Math.min(left, MOST_POPPED);
      const reply = await this.edit('pop', id, { pop: wanted });
      // Members that have left the set must reach the caller, whatever happens to the rest.
      if (reply instanceof Unconfirmed && members.length === 0) throw this.unavailable(reply);
      if (!Array.isArray(reply)) break;
      members.push(...reply.flatMap((text) => this.decodePopped(id, text)));
      if (reply.length < wanted) break;
    }
    return members;
  }

  async removeMember(key: CacheKey, member: T): Promise<boolean> {
    return (await this.removeMembers(key, [member])) === 1;
  }

  async removeMembers(key: CacheKey, members: Iterable<T>): Promise<number> {
    const id = encodeKey(key);
    const remove = [...this.format.encode(listOf(members, 'members')).texts.keys()];
    return remove.length > 0 ? this.changeMembers('removeMembers', id, { remove }) : 0;
  }

  protected findExpiration(id: string): Promise<number | undefined> {
    return this.find(id, [], expirationIn);
  }

  private async find<Result>(
    id: string,
    wanted: readonly string[] | undefined,
    pick: (copy: Copy) => Result,
  ): Promise<Result | undefined> {
    const found = await this.reads.find(id, wanted, pick);
    if (found instanceof Unconfirmed) throw this.unavailable(found);
    return found;
  }

  private async read(key: CacheKey): Promise<unknown> {
    return (await this.find(encodeKey(key), undefined, valueIn)) ?? [];
  }

  private async changeMembers(operation: string, id: string, edit: Edit): Promise<number> {
    const edited = await this.edit(operation, id, edit);
    if (edited instanceof Unconfirmed) throw this.unavailable(edited);
    return edited as number;
  }

  private edit(operation: string, id: string, edit: Edit): Promise<Edited> {
    return this.monitor.traceCall(operation, 1, () => this.writes.edit(id, edit));
  }

  private decodePopped(id: string, text: string): T[] {
    try {
      return [this.format.codec.decode(text) as T];
    } catch {
      this.monitor.corrupt(id);
      return [];
    }
  }

  private unavailable({ cause }: Unconfirmed): CacheUnavailableError {
    return new CacheUnavailableError(`The set cache "${this.name}" needs Redis, which failed: ${cause}.`, { cause });
  }
}
