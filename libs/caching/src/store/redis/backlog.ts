import { firstValueFrom, Subject } from 'rxjs';
import {
  EVERY_CACHE,
  inEveryCache,
  type Mark,
  markName,
  type MarkName,
  nameOfMark,
  parseMark,
} from '../../local/marks.js';
import { retryUntilDone } from '../../redis/connection/retries.js';
import type { ChangeRequest } from '../../redis/partition/change.js';
import type { Partition } from '../../redis/partition/partition.js';
import { Unconfirmed } from '../../reporting/unconfirmed.js';
import { invalidationOf, removalOfFields } from './invalidation-requests.js';

/** Past this much heap, the cache that owes the most in one partition is cleared there instead. */
const MOST_BYTES = 32 * 2 ** 20;
const BYTES_PER_NAME = 128;

/** An invalidation. One that is owed again is a new object, so that a confirmation of the old one does not settle it. */
interface Debt {
  readonly mark: MarkName;
  /** Only the mark goes, as for a set, which must never lose members late. */
  readonly sparesEntry: boolean;
  /** Only these fields of a hash go. */
  readonly fields: Set<string> | undefined;
  readonly bytes: number;
}

/** What one cache owes one partition, by the names of the marks. */
class Account {
  readonly debts: Map<string, Debt> = new Map();
  bytes: number = 0;
  /** The account of `EVERY_CACHE` is for all but these. */
  exempt: ReadonlySet<string> = new Set();

  constructor(
    readonly creditor: Creditor,
    readonly cache: string,
  ) {}

  covers(name: string): boolean {
    const { debts, cache } = this;
    return debts.size > 0 && (debts.has(name) || debts.has(markName.all(cache)) || name === markName.any(cache));
  }
}

/** A partition that something is owed to. */
class Creditor {
  readonly accounts: Map<string, Account> = new Map();
  readonly unsent: Map<string, Debt> = new Map();
  /** Settles when all that are on their way have been answered. */
  delivery: Promise<unknown> = Promise.resolve();
  isRetrying: boolean = false;

  constructor(readonly partition: Partition) {}
}

type DebtListener = (name: string, sparesEntry: boolean, fields?: readonly string[]) => void;

/** Invalidations that Redis has not confirmed. They are retried until it has, and Redis is not trusted meanwhile. */
export class Backlog {
  size: number = 0;

  private readonly creditors: Map<Partition, Creditor> = new Map();
  private readonly shutdown: AbortController = new AbortController();
  private readonly settled$: Subject<void> = new Subject<void>();
  private bytes: number = 0;
  private listener: DebtListener | undefined;

  constructor(private readonly onSweepDue: (cache: string) => void) {}

  /** Invalidates a mark now, or else owes that. One that finds its connection dead waits for a try on a fresh one. */
  async invalidate(partition: Partition, mark: MarkName, isSet: boolean): Promise<boolean> {
    this.deliver(partition);
    const owe = (): void => this.owe(partition, markName[mark.type](mark.cache, mark.subject), isSet);
    const reply = await partition.call(invalidationOf(partition, mark), owe);
    if (reply === 1 && mark.type !== 'key') this.onSweepDue(mark.cache);
    if (!(reply instanceof Unconfirmed)) return true;
    // What a set owes is only the announcement.
    if (!reply.reconnection || isSet) return false;
    await reply.reconnection;
    this.deliver(partition);
    await this.creditors.get(partition)?.delivery;
    return (
      !this.shutdown.signal.aborted &&
      !this.covers(partition, mark.cache, markName[mark.type](mark.cache, mark.subject))
    );
  }

  /** Invalidates a tag, or all, in every cache but these. It is owed from the start, since the registry has to name them first. */
  async invalidateInEveryCache(partition: Partition, name: string, exempt: ReadonlySet<string>): Promise<boolean> {
    const account = this.accountOf(partition, EVERY_CACHE);
    if (account.debts.size === 0) account.exempt = exempt;
    this.owe(partition, name, false);
    const debt = account.debts.get(name);
    account.creditor.unsent.delete(name);
    return debt !== undefined && this.deliverOne(account.creditor, name, debt);
  }

  owe(partition: Partition, name: string, sparesEntry: boolean, fields?: readonly string[]): void {
    if (this.shutdown.signal.aborted) return;
    this.listener?.(name, sparesEntry, fields);
    const mark = parseMark(name) as MarkName;
    const account = this.accountOf(partition, mark.cache);
    const earlier = account.debts.get(name);
    const owedFields = fields && (earlier ? earlier.fields : new Set<string>());
    let bytes = earlier?.bytes ?? sizeOf(name);
    for (const field of fields ?? [])
      if (owedFields && owedFields.size < owedFields.add(field).size) bytes += sizeOf(field);
    if (mark.type === 'all') for (const owed of account.debts.keys()) this.record(account, owed, undefined);
    this.record(account, name, { mark, sparesEntry, fields: owedFields, bytes });
    if (this.bytes > MOST_BYTES && mark.type !== 'all') this.collapse();
    if (!account.creditor.isRetrying) void this.retry(account.creditor);
  }

  /** Tells of all that is owed, now and later. It takes one listener. */
  listen(listener: DebtListener): void {
    this.listener = listener;
    for (const { accounts } of this.creditors.values())
      for (const { debts } of accounts.values())
        for (const [name, { sparesEntry, fields }] of debts) listener(name, sparesEntry, fields && [...fields]);
  }

  /** Whether an invalidation that is still owed would reach this mark. */
  covers(partition: Partition, cache: string, name: string): boolean {
    const accounts = this.size === 0 ? undefined : this.creditors.get(partition)?.accounts;
    const everyCache = accounts?.get(EVERY_CACHE);
    if (everyCache?.exempt.has(cache) === false && everyCache.covers(inEveryCache(name))) return true;
    return accounts?.get(cache)?.covers(name) ?? false;
  }

  coversAny(partition: Partition, marks: readonly Mark[]): boolean {
    return (
      this.size > 0 && marks.some((mark) => this.covers(partition, parseMark(mark)?.cache ?? '', nameOfMark(mark)))
    );
  }

  coversEntry(partition: Partition, cache: string, id: string, tags: readonly string[]): boolean {
    if (this.size === 0) return false;
    const names = [markName.key(cache, id), ...tags.map((tag) => markName.tag(cache, tag))];
    return names.some((name) => this.covers(partition, cache, name));
  }

  /** Sends what is waiting now. Called before each write too, so that an old invalidation does not undo a new value. */
  deliver(partition: Partition): void {
    const creditor = this.size === 0 || !partition.takesCalls ? undefined : this.creditors.get(partition);
    if (!creditor || creditor.unsent.size === 0) return;
    const unsent = [...creditor.unsent];
    creditor.unsent.clear();
    // Replies come in order, so the newest delivery is the last to settle.
    creditor.delivery = Promise.all(unsent.map(([name, debt]) => this.deliverOne(creditor, name, debt)));
  }

  /** Resolves once nothing is owed. */
  async delivered(): Promise<void> {
    while (this.size > 0 && !this.shutdown.signal.aborted) await firstValueFrom(this.settled$);
  }

  close(): void {
    this.shutdown.abort();
    this.settled$.next();
  }

  private accountOf(partition: Partition, cache: string): Account {
    const creditor = this.creditors.get(partition) ?? new Creditor(partition);
    const account = creditor.accounts.get(cache) ?? new Account(creditor, cache);
    this.creditors.set(partition, creditor);
    creditor.accounts.set(cache, account);
    return account;
  }

  /** Puts a debt in the place of the name's earlier one. `undefined` settles that. */
  private record(account: Account, name: string, debt: Debt | undefined): void {
    const earlier = account.debts.get(name);
    const growth = (debt?.bytes ?? 0) - (earlier?.bytes ?? 0);
    account.bytes += growth;
    this.bytes += growth;
    this.size += Number(!!debt) - Number(!!earlier);
    for (const debts of [account.debts, account.creditor.unsent]) {
      if (debt) debts.set(name, debt);
      else debts.delete(name);
    }
  }

  private collapse(): void {
    const accounts = [...this.creditors.values()].flatMap((creditor) => [...creditor.accounts.values()]);
    const { creditor, cache } = accounts.reduce((largest, account) =>
      account.bytes > largest.bytes ? account : largest,
    );
    this.owe(creditor.partition, markName.all(cache), true);
  }

  /** Whether Redis has confirmed it. */
  private async deliverOne(creditor: Creditor, name: string, debt: Debt): Promise<boolean> {
    const { partition } = creditor;
    const account = this.accountOf(partition, debt.mark.cache);
    const isStillOwed = (): boolean => account.debts.get(name) === debt;
    const resend = (): false => (isStillOwed() && creditor.unsent.set(name, debt), false);
    const isForEveryCache = account.cache === EVERY_CACHE;
    // A batch that gets through shows that this process's registry is up to date.
    if (isForEveryCache && !(await partition.check())) return resend();
    const marks = isForEveryCache ? inCaches(debt.mark, partition, account.exempt) : [debt.mark];
    const deliveries = marks.map(async (mark) => {
      const requests = requestsFor(partition, { ...debt, mark });
      const replies = await Promise.all(requests.map((request) => partition.call(request, resend)));
      if (replies[0] === 1 && mark.type !== 'key') this.onSweepDue(mark.cache);
      return !replies.some((reply) => reply instanceof Unconfirmed);
    });
    if ((await Promise.all(deliveries)).includes(false)) return false;
    if (isStillOwed()) this.record(account, name, undefined);
    if (this.size === 0) this.settled$.next();
    return true;
  }

  private async retry(creditor: Creditor): Promise<void> {
    creditor.isRetrying = true;
    // Not at once: the call that has just failed may be one of many.
    await Promise.resolve();
    const attempt = async (): Promise<void> => {
      this.deliver(creditor.partition);
      await creditor.delivery;
      creditor.isRetrying = owes(creditor);
      if (creditor.isRetrying) throw new Error('undelivered');
    };
    await retryUntilDone(attempt, this.shutdown.signal);
  }
}

function requestsFor(partition: Partition, { mark, sparesEntry, fields }: Debt): ChangeRequest[] {
  return fields ? removalOfFields(mark, [...fields]) : [invalidationOf(partition, mark, sparesEntry)];
}

function inCaches(mark: MarkName, { session }: Partition, exempt: ReadonlySet<string>): MarkName[] {
  return [...session.registry].flatMap(([cache, { kind }]) =>
    kind === 'set' || exempt.has(cache) ? [] : { ...mark, cache },
  );
}

function owes({ accounts }: Creditor): boolean {
  return [...accounts.values()].some(({ debts }) => debts.size > 0);
}

function sizeOf(name: string): number {
  return BYTES_PER_NAME + 2 * name.length;
}
