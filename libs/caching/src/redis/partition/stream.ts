import { BehaviorSubject } from 'rxjs';
import { resolveTopic, type Settings } from '../../options/settings.js';
import { isLater, type Position } from './position.js';

/** Each topic has two streams in a partition, so that invalidations cannot push events out. */
export type StreamRole = 'invalidations' | 'events';

export interface StreamSettings {
  readonly maxLength: number;
  readonly maxBytes: number;
  /** How long entries are kept, in milliseconds. May be `Infinity`. */
  readonly retention: number;
  readonly notifyEnabled: boolean;
}

export function resolveStream(settings: Settings, topic: string): StreamSettings {
  const { maxLength, maxBytes, maxAge, notifyEnabled, livePollInterval } = resolveTopic(settings, topic);
  // A reader that is keeping up may be a whole poll behind.
  return { maxLength, maxBytes, notifyEnabled, retention: Math.max(maxAge, livePollInterval + settings.timeout) };
}

/** One stream of a partition, and how far this process knows that it has come. */
export class Stream {
  readonly key: string;
  /** Of its entries and rings. Format 2 left events as they were. */
  readonly format: '1' | '2';
  /** The newest entry at the last handshake. */
  atHandshake: Position | undefined;
  /** The newest entry that this process has written or seen. If Redis loses it and keeps older ones, it has gone back. */
  witness: Position | undefined;
  /** An entry that a reader has found missing. Later writes on the same connection must not hide that. */
  missing: Position | undefined;

  /** Why Redis refused this process's last ring. It probably refuses those of the others too. */
  readonly isRingRefused$: BehaviorSubject<boolean> = new BehaviorSubject<boolean>(false);

  private readonly classicSettings: string;
  private readonly shardedSettings: string;

  /** `topic` is percent-encoded. */
  constructor(
    root: string,
    readonly topic: string,
    readonly role: StreamRole,
    readonly channel: string,
    readonly settings: StreamSettings,
  ) {
    const { maxLength, maxBytes, retention, notifyEnabled } = settings;
    const hasEvents = role === 'events';
    const name = `${topic}:${hasEvents ? 'stream' : role}`;
    this.key = root + name;
    this.format = hasEvents ? '1' : '2';
    const limits = [maxLength, maxBytes, Number.isSafeInteger(retention) ? retention : 0].join(' ');
    const describe = (ring: string): string =>
      `last:${name} ${this.format} ${limits} ${notifyEnabled ? ring : ''} ${channel}`;
    this.classicSettings = describe('PUBLISH');
    this.shardedSettings = describe('SPUBLISH');
  }

  /** As the scripts take them. */
  describeSettings(sharded: boolean): string {
    return sharded ? this.shardedSettings : this.classicSettings;
  }

  noteRing(isRefused: boolean): void {
    if (isRefused || this.isRingRefused$.value) this.isRingRefused$.next(isRefused);
  }

  see(position: Position): void {
    if (!this.witness || isLater(position.id, this.witness.id)) this.witness = position;
  }
}
