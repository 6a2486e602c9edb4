import { AsyncResource } from 'node:async_hooks';
import type { CacheEvent } from 'nestjs-coherent-cache';
import type * as Standalone from 'nestjs-coherent-cache/standalone';
import type { Checker } from './checker.js';
import type { QueryRunner } from './database.js';
import { FIRST_PORT } from './network.js';
import { type Action, type Change, FIELDS, type Key, type Setting } from './plan.js';
import type { Call, Load, Origin, Read, Transaction } from './records.js';
import type { Commit, Source } from './source.js';
import { describeCall, describeChange } from './story.js';
import { Transactions } from './transactions.js';
import { virtual } from './virtual-process.js';

export type Library = Pick<typeof Standalone, 'createCaching'>;
type AnyCache = Omit<Standalone.Cache<any>, 'kind' | 'set'> &
  Pick<Standalone.HashCache<any>, 'getField' | 'removeFields'> &
  Pick<Standalone.SetCache<any>, 'add' | 'members' | 'removeMember'> & { set(...args: unknown[]): Promise<boolean> };

/** What the apps of one history share. */
export interface Stage {
  readonly library: Library;
  readonly setting: Setting;
  readonly checker: Checker;
  readonly source: Source;
  /** The number of the value that each member of a set is. */
  readonly members: Map<string, number>;
  pause(gate: number, app: App): Promise<void>;
  tell?(line: string): void;
}

/** Where an action runs. */
export interface Scope {
  /** Innermost first. */
  readonly loads: readonly Load[];
  readonly transaction?: Transaction;
  readonly runner?: QueryRunner;
}

class LoaderFailure {
  constructor(readonly origin: Origin) {}
}

const SILENT = { log() {}, warn() {}, error() {} };

/** One process of the application. It performs actions through the public API, and tells the checker of each. */
export class App {
  isAlive = true;
  /** How many of its programs have not ended. */
  running = 0;
  readonly caching: Standalone.StandaloneCaching;
  private readonly transactions: Transactions;
  private readonly caches = new Map<string, AnyCache>();
  private readonly checker: Checker;
  /** By cache, as its `stats()` last had them. */
  private readonly loadCounts = new Map<string, number>();
  private readonly mismatches = new Set<string>();

  constructor(
    readonly name: string,
    private readonly stage: Stage,
  ) {
    const { masters, caches, usesRunners, audit } = stage.setting;
    const address = { host: name, port: FIRST_PORT };
    const redis = masters > 1 ? { cluster: [address], partitions: masters } : address;
    this.checker = stage.checker;
    this.caching = stage.library.createCaching({ appName: 'app', redis, defaultPolicy: { audit } }, { logger: SILENT });
    if (audit) this.caching.events$.subscribe((event) => this.hear(event));
    this.transactions = new Transactions(this, stage.checker, stage.source);
    if (usesRunners) this.caching.followTransactions(this.transactions.database);
    for (const cache of caches) if (!cache.isLate) this.cache(cache.name);
  }

  /** In an async context of its own, as a request is. */
  start(body: readonly Action[]): void {
    new AsyncResource('Request').runInAsyncScope(() => this.watch(this.run(body, { loads: [] })));
  }

  readEverything(): void {
    const keys = this.stage.setting.keys.filter(({ cache }) => this.caches.has(cache));
    this.start([{ do: 'together', body: keys.map((key) => ({ do: 'get', key })) }]);
  }

  /** How many hits have been checked against their loaders. */
  get audits(): number {
    return [...this.caches.values()].reduce((sum, cache) => sum + cache.stats().audits, 0);
  }

  private hear(event: CacheEvent): void {
    if (!this.isAlive) return;
    if (event.type === 'mismatch') {
      this.mismatches.add(`${event.cache}/${event.key}`);
      this.tell(`reports a mismatch of ${event.cache}/${event.key} in ${event.paths.join(', ')}`);
    }
    this.stage.source.hear(this.name, event);
  }

  /** For a loader that is starting. The statistics have counted it by then, unless it runs for the audit. */
  private isForAudit(cache: string): boolean {
    if (!this.stage.setting.audit) return false;
    const [before = 0, { loads }] = [this.loadCounts.get(cache), this.cache(cache).stats()];
    this.loadCounts.set(cache, loads);
    return loads === before;
  }

  /** The checker has judged its event. */
  private isReportedMismatch(error: unknown): boolean {
    const { name, cache, key } = error as Standalone.CacheMismatchError;
    return name === 'CacheMismatchError' && this.mismatches.has(`${cache}/${key}`);
  }

  private watch(program: Promise<unknown>): void {
    this.running++;
    void program
      .catch((error: Error) => this.isAlive && this.checker.report('Rejection', `On ${this.name}: ${error.stack}`))
      .finally(() => this.running--);
  }

  private cache(name: string): AnyCache {
    const { kind, policy } = this.checker.cacheOf(name);
    if (!this.caches.has(name)) this.caches.set(name, this.caching.get({ name, kind, policy } as never) as never);
    return this.caches.get(name)!;
  }

  tell(line: string): void {
    if (this.isAlive) this.stage.tell?.(`${this.name}: ${line}`);
  }

  async run(body: readonly Action[], scope: Scope): Promise<void> {
    for (const action of body) await this.perform(action, scope);
  }

  private perform(action: Action, scope: Scope): Promise<unknown> | undefined {
    if (!this.isAlive) return new Promise(() => {});
    if (scope.loads.length === 0) void scope.runner?.query('UPDATE');
    switch (action.do) {
      case 'get':
      case 'peek':
      case 'getOrAdd':
      case 'getOrAddMany':
        return this.read(action, scope);
      case 'refresh':
        return this.cache(action.key.cache).refresh(action.key.id);
      case 'update':
        return this.update(action, scope);
      case 'pause':
        return this.stage.pause(action.gate, this);
      case 'together':
        return Promise.all(action.body.map(async (part) => this.perform(part, scope)));
      case 'leaveBehind':
        return void this.watch(this.stage.pause(action.gate, this).then(() => this.run(action.body, scope)));
      case 'transaction':
      case 'runner':
        return this.transactions.run(action);
      case 'savepoint':
        return this.transactions.savepoint(action.body, action.commits, scope);
      case 'borrowRunner': {
        const [runner, transaction] = [...this.transactions.runners][0] ?? [];
        if (runner) this.tell('the loader reads through the open runner');
        scope.loads[0]!.transaction ??= transaction;
        return runner?.query('SELECT');
      }
      default:
        return this.write(action, scope);
    }
  }

  private async read(action: Extract<Action, { do: 'get' | 'peek' } | { keys: Key[] }>, scope: Scope): Promise<void> {
    const { checker } = this;
    const [keys, item] = 'keys' in action ? [action.keys] : [[action.key], action.item];
    const plan = checker.cacheOf(keys[0]!.cache);
    const call: Call = {
      text: describeCall(action),
      app: this.name,
      keys,
      loads: 'keys' in action,
      isInCheck: scope.loads[0]?.isCheck ?? false,
      began: checker.tick(),
      beganAt: virtual.elapsed,
      turn: virtual.turn,
      transaction: scope.transaction,
      ended: Infinity,
    };
    checker.calls.push(call);
    scope.loads[0]?.calls.push(call);
    let answers: unknown[];
    try {
      answers = await ('keys' in action ? this.load(action, call, scope) : this.get(action.do, action.key, item));
    } catch (error) {
      const isExpected = this.isReportedMismatch(error) || (plan.kind === 'set' && isUnavailable(error));
      if (!(error instanceof LoaderFailure) && !isExpected) throw error;
      // A batch does not say which of its keys has failed.
      answers = error instanceof LoaderFailure && keys.length === 1 ? [error] : [];
    }
    if (!this.isAlive) return;
    call.ended = checker.tick();
    const reads = answers.map((answer, index): Read => {
      const key = keys[index]!;
      return { call, key, cache: plan, item, seen: this.seenIn(answer, call, key, item) };
    });
    const told = reads.map(
      ({ seen }) => [...new Set(seen.map(({ origin }) => `#${origin.number}`))].join('+') || 'nothing',
    );
    this.tell(`${call.text} gives ${told.join(', ') || 'an error'}`);
    for (const read of reads) checker.judge(read);
    scope.loads[0]?.reads.push(...reads);
  }

  private async get(method: 'get' | 'peek', { cache: name, id }: Key, item: string | undefined): Promise<unknown[]> {
    const cache = this.cache(name);
    if (this.checker.cacheOf(name).kind === 'set') return [await cache.members(id)];
    return [await (item ? cache.getField(id, item) : cache[method](id))];
  }

  private seenIn(answer: any, call: Call, key: Key, item: string | undefined): Read['seen'] {
    const { origins } = this.checker;
    if (answer instanceof LoaderFailure) return [{ origin: answer.origin }];
    if (answer === undefined) {
      // Nothing carries no number, so its origin is known only if one load alone can have given it.
      const possible = origins.filter(
        (it) =>
          'load' in it &&
          it.load.outcome === 'nothing' &&
          (!it.load.isCheck || it.load.call === call) &&
          it.load.ended > this.checker.rested &&
          it.load.keys.includes(key),
      );
      return call.loads && possible.length === 1 ? [{ origin: possible[0]! }] : [];
    }
    if (Array.isArray(answer))
      return answer.map((name) => ({ origin: origins[this.stage.members.get(name)!]!, item: name }));
    if ('number' in answer) return [{ origin: origins[answer.number]!, item }];
    return Object.keys(answer).map((field) => ({ origin: origins[answer[field].number]!, item: field }));
  }

  private async load(action: Extract<Action, { keys: Key[] }>, call: Call, scope: Scope): Promise<unknown[]> {
    const { checker } = this;
    const { keys, body } = action;
    const [first] = keys as [Key];
    const loader = async <T>(missing: Key[], give: (rows: Map<Key, unknown>) => T): Promise<T> => {
      const { transaction } = scope;
      const isForAudit = this.isForAudit(first.cache);
      // A row that is cached is in the source too.
      const outcome = isForAudit && action.outcome === 'nothing' ? 'value' : action.outcome;
      const never = { ended: Infinity, endedInTurn: Infinity };
      const load: Load = {
        app: this.name,
        call,
        keys: missing,
        outcome,
        isCheck: isForAudit || call.isInCheck,
        began: checker.tick(),
        calls: [],
        reads: [],
        transaction,
        ...never,
      };
      const origin = { number: checker.origins.length, load };
      checker.origins.push(origin);
      if (!load.isCheck) checker.loads.push(load);
      this.tell(`the loader of ${call.text} starts on #${origin.number}${isForAudit ? ', for the audit' : ''}`);
      const rowOf = (key: Key) => this.valueOf(key, origin.number, undefined, outcome === 'refused');
      const rows = new Map(missing.map((key) => [key, outcome === 'nothing' ? undefined : rowOf(key)]));
      await this.run(body, { ...scope, loads: [load, ...scope.loads] });
      [load.ended, load.endedInTurn] = [checker.tick(), virtual.turn];
      if (outcome === 'failure') throw new LoaderFailure(origin);
      return give(rows);
    };
    const options = {
      tags: first.hasResultTags ? () => first.tags : first.tags,
      ...(action.outcome === 'expired' && { ttl: () => 0 }),
    };
    const cache = this.cache(first.cache);
    const loadOne = () => loader(keys, (rows) => rows.get(first));
    const loadMany = (missing: Key[]) => loader(missing, (rows) => [...rows]).then((rows) => new Map(rows));
    if (action.do === 'getOrAdd') return [await cache.getOrAdd(first.id, loadOne, options)];
    const found = await cache.getOrAddMany(keys, loadMany, { ...options, key: ({ id }) => id });
    return keys.map((key) => found.get(key));
  }

  /** Without a version, it has those that the source has now. */
  private valueOf(key: Key, number: number, version: number | undefined, isRefused = false): any {
    const { setting, source } = this.stage;
    const valueIn = (field?: string): object => ({
      number,
      ...(setting.audit && { [`v${version ?? source.versionOf(key, field)}`]: true }),
      ...(isRefused && { refused() {} }),
    });
    return this.checker.cacheOf(key.cache).kind === 'hash'
      ? Object.fromEntries(FIELDS.map((field) => [field, valueIn(field)]))
      : valueIn();
  }

  private async update({ change, gate }: Extract<Action, { do: 'update' }>, scope: Scope): Promise<void> {
    const { source } = this.stage;
    const commit = source.commit(change, source.nextVersion());
    this.tell(`commits v${commit.version}`);
    if (gate) await this.stage.pause(gate, this).then(() => this.write(change, scope, commit));
  }

  private async write(change: Change, scope: Scope, commit?: Commit): Promise<void> {
    const { checker, source } = this.stage;
    const isOnSet = checker.isOnSet(change);
    const transaction = isOnSet ? undefined : scope.transaction;
    const value = change.do === 'set' || change.do === 'put' ? checker.origins.length : undefined;
    const [version, phase] = [commit?.version ?? source.nextVersion(), transaction && ('inside' as const)];
    const write = checker.beginWrite(this.name, { change, within: scope.loads, value, version, phase });
    if (commit) commit.write = write;
    else if (!transaction) source.commit(change, version, write);
    if (value !== undefined) checker.origins.push({ number: value, write, transaction });
    transaction?.writes.push(write);
    const text = describeChange(change) + (value === undefined ? '' : ` as #${value}`);
    this.tell(`calls ${text}`);
    const accepted = await this.send(change, value!, version, isOnSet).catch((error: unknown) => {
      if (isOnSet && isUnavailable(error)) return false;
      throw error;
    });
    if (!this.isAlive) return;
    [write.resolved, write.accepted] = [checker.tick(), accepted];
    if (accepted && !transaction) [write.confirmed, write.confirmedAt] = [write.resolved, virtual.elapsed];
    this.tell(`${text} resolves ${accepted}`);
  }

  private send(change: Change, number: number, version: number, isOnSet: boolean): Promise<boolean> {
    if (change.do === 'clear') return this.cache(change.cache).clear();
    if (change.do === 'invalidateTag')
      return (change.cache ? this.cache(change.cache) : this.caching).invalidateTag(change.tag);
    const { id, tags } = change.key;
    const cache = this.cache(change.key.cache);
    if (!('item' in change))
      return change.do === 'set'
        ? cache.set(id, this.valueOf(change.key, number, version), { tags })
        : cache.remove(id);
    const { item } = change;
    if (!isOnSet)
      return change.do === 'put'
        ? cache.set(id, { [item]: this.valueOf(change.key, number, version)[item] }, { mode: 'merge' })
        : cache.removeFields(id, [item]);
    if (change.do === 'put') this.stage.members.set(item, number);
    return (change.do === 'put' ? cache.add(id, item) : cache.removeMember(id, item)).then(() => true);
  }
}

function isUnavailable(error: unknown): boolean {
  return (error as Error).name === 'CacheUnavailableError';
}
