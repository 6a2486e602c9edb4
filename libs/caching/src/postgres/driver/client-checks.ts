import type { SourceHost } from '../../core/source.js';
import type { SqlClient } from '../../databases/follow-client.js';
import { CacheConfigurationError } from '../../errors.js';
import type { Watch } from './watch.js';

const RETRY_INTERVAL = 1000;
const DEEPEST_CALL = 50;
/** These answer some reads without a query in the caller's context: from another's batch, or from memory. */
const PACKAGES = { Prisma: /@prisma[\\/]adapter-pg/, MikroORM: /@mikro-orm[\\/]/ };

/** Finds the clients whose reads the cache would miss. While there is one, no load is stored. */
export class ClientChecks {
  private readonly unseen: Set<SqlClient> = new Set();
  private readonly unfollowed: Set<string> = new Set();
  private readonly pools: WeakSet<object> = new WeakSet();
  private isStarted: boolean = false;

  constructor(
    private readonly host: SourceHost,
    private readonly watch: Pick<Watch, 'trials' | 'databases'>,
  ) {}

  get blindSpot(): string | undefined {
    for (const client of this.unseen) {
      if (client.isFollowed()) return `The cache cannot see the queries of a ${client.library} client.`;
      this.unseen.delete(client);
    }
    for (const library of this.unfollowed)
      return `The app uses a ${library} client that is not followed, whose reads the cache may miss. Name it in the root option "clients".`;
    return undefined;
  }

  /** One of the clients has to be on a source. The others may be on any database. */
  async start(): Promise<void> {
    const { clients } = this.host;
    this.isStarted = true;
    const outcomes = await Promise.all(clients.map((client) => this.check(client)));
    if (outcomes.length === 0 || outcomes.some((outcome) => outcome !== 'on no source')) return;
    const names = this.watch.databases.map(({ name }) => `"${name}"`).join(', ');
    throw new CacheConfigurationError(
      `The app's ${clients[0]?.library} client is on another database than the source ${names}. Check its url. If that is meant, set followTransactions: false, and leave it out of "clients".`,
    );
  }

  followed(client: SqlClient): void {
    this.unfollowed.delete(client.library);
    if (this.isStarted) this.checkAndLog(client);
  }

  /** Nothing but the stack says which library a pool is for. It is looked at once. */
  poolUsed(pool: object): void {
    if (this.pools.has(pool)) return;
    this.pools.add(pool);
    const { stackTraceLimit } = Error;
    Error.stackTraceLimit = DEEPEST_CALL;
    const error = new Error();
    Error.stackTraceLimit = stackTraceLimit;
    const [user] = Object.entries(PACKAGES).find(([, path]) => path.test(String(error.stack))) ?? [];
    if (user && !this.host.clients.some(({ library }) => library === user)) this.unfollowed.add(user);
  }

  private checkAndLog(client: SqlClient): void {
    if (client.isFollowed()) this.check(client).catch((error: Error) => this.host.logger.error(error.message));
  }

  private async check(client: SqlClient): Promise<string | undefined> {
    const { host, watch } = this;
    let own: object = client;
    const isAnswered = await host.tryClient(client, (loader) => watch.trials.set((own = loader), 'unseen'));
    const outcome = isAnswered ? watch.trials.get(own) : undefined;
    watch.trials.delete(own);
    if (watch.databases.length === 0) return undefined;
    if (!isAnswered) host.time.scheduleBeat(RETRY_INTERVAL, () => this.checkAndLog(client));
    if (outcome !== 'unseen') return outcome;
    this.unseen.add(client);
    await host.dropLoaded();
    throw new CacheConfigurationError(
      `The cache cannot see the queries of a ${client.library} client, so it would miss what loaders read. PostgreSQL as a source needs the driver pg, without pg-native, and each query in the async context of its caller. For a client of another database, set followTransactions: false and list the others in "clients".`,
    );
  }
}
