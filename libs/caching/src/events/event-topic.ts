import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { Observable } from 'rxjs';
import { CacheUnavailableError } from '../errors.js';
import type { Feed } from '../invalidation/feed.js';
import type { TopicFeeds } from '../invalidation/topic-feeds.js';
import type { Partition } from '../redis/partition/partition.js';
import type { StreamEntry } from '../redis/partition/position.js';
import { PUBLISH } from '../redis/scripts/streams.lua.js';
import { guarded } from '../reporting/guarded.js';
import type { CacheLogger } from '../reporting/reporting.interface.js';
import { Unconfirmed } from '../reporting/unconfirmed.js';
import { Copier, type ValueCodec } from '../values/codec.js';
import { satisfies } from '../values/schema.js';
import { GroupReader, ledgerOf } from './group-reader.js';
import { type Letter, UNREADABLE } from './mailbox.js';
import { Mailroom } from './mailroom.js';
import type { Topic, TopicGap } from './topic.interface.js';

/** Starts the line of an event. In format 1 the stream held invalidations too. */
const EVENT = 'e';

/** Application events on a topic's stream. They all go through one partition, which is what orders them. */
export class EventTopic<T> implements Topic<T> {
  readonly name: string;
  readonly doorbellLive$: Observable<boolean>;
  readonly pollInterval$: Observable<number>;
  readonly events$: Observable<T>;
  readonly gaps$: Observable<TopicGap>;

  private readonly mailroom: Mailroom<T>;
  private readonly feed: Feed | undefined;
  private groupReader: GroupReader | undefined;

  constructor(
    private readonly feeds: TopicFeeds,
    /** `undefined` without Redis. */
    partition: Partition | undefined,
    private readonly codec: ValueCodec,
    private readonly schema: StandardSchemaV1 | undefined,
    private readonly logger: CacheLogger,
  ) {
    this.name = feeds.name;
    const onError = (error: unknown): void =>
      logger.error(`A subscriber of the topic "${this.name}" failed: ${String(error)}`);
    this.doorbellLive$ = guarded((subscriber) => feeds.doorbellLive$.subscribe(subscriber), onError);
    this.pollInterval$ = guarded((subscriber) => feeds.pollInterval$.subscribe(subscriber), onError);
    this.mailroom = new Mailroom<T>(() => void this.joinGroup(), onError, partition !== undefined);
    this.events$ = this.mailroom.events$;
    this.gaps$ = this.mailroom.gaps$;
    this.feed = partition && feeds.feed(partition, 'events');
    if (feeds.options.consumerGroup !== undefined) return;
    this.feed?.gaps$.subscribe(() => this.mailroom.reportGap('stream'));
    this.feed?.entries$.subscribe((entry) => {
      if (this.mailroom.hasSubscribers) for (const letter of this.lettersIn(entry)) this.mailroom.post(letter);
    });
  }

  async publish(event: T): Promise<void> {
    const text = this.codec.encodeListed(event);
    if (!this.feed) return this.mailroom.post(this.letterOf(text));
    const { partition, stream } = this.feed;
    const reply = await partition.call({ operation: PUBLISH, stream, keys: [ledgerOf(this.feed)], args: [text] });
    if (!(reply instanceof Unconfirmed)) return;
    const message = `Redis did not confirm an event on the topic "${this.name}": ${reply.cause}.`;
    throw new CacheUnavailableError(message, { cause: reply.cause });
  }

  /** A topic that carries only invalidations needs no group, so it is made once events are wanted. */
  async joinGroup(): Promise<void> {
    const { consumerGroup } = this.feeds.options;
    if (consumerGroup === undefined || !this.feed) return;
    const { mailroom } = this;
    this.groupReader ??= new GroupReader(consumerGroup, this.feed, this.feeds, this.logger, {
      subscribed: () => mailroom.subscribed(),
      gap: () => mailroom.reportGap('stream'),
      handle: async (entry) => {
        for (const letter of this.lettersIn(entry)) await mailroom.deliver(letter);
      },
    });
    await this.groupReader.started;
  }

  close(): void {
    this.groupReader?.close();
    this.mailroom.close();
  }

  private lettersIn({ data }: StreamEntry): Letter[] {
    if (data === undefined) this.mailroom.reportGap('undecodable');
    return (data ?? '').split('\n').flatMap((line) => (line.startsWith(EVENT) ? this.letterOf(line.slice(1)) : []));
  }

  private letterOf(text: string): Letter {
    let decoded: Promise<Copier> | undefined;
    return { bytes: text.length, open: async () => (await (decoded ??= this.decode(text))).take() };
  }

  private async decode(text: string): Promise<Copier> {
    try {
      const value = this.codec.decodeShared(text);
      const copier = value instanceof Copier ? value : new Copier(() => value);
      if (!this.schema || (await satisfies(this.schema, [copier.take()]))) return copier;
    } catch {
      // Reported below, like an event that fails the schema.
    }
    this.mailroom.reportGap('undecodable');
    return new Copier(() => UNREADABLE);
  }
}
