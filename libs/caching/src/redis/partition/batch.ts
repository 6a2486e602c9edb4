import type { Unconfirmed } from '../../reporting/unconfirmed.js';
import type { Connection } from '../connection/connection.js';
import type { PartitionSession } from './partition-session.js';

/** Some services refuse a command of over 3,999 arguments. The rest is room for what a batch has besides its calls. */
const MOST_ARGUMENTS = 3800;
/** In characters, of at most three bytes each. It also keeps a script to a few milliseconds. */
const MOST_CHARACTERS = 2 ** 20;

/** A read or a change, on its way to a partition. */
export interface Call {
  /** The key that it reads or changes. `undefined` when it may concern any. */
  readonly id: string | undefined;
  /** How many ordinary calls it counts as. */
  readonly weight: number;
  /** The characters that it sends. */
  readonly size: number;
  /** Must not throw. */
  fail(failure: Unconfirmed): void;
}

/** The calls that were made in one tick. What moves for one of them earns time for all. */
export class Burst {
  /** The bytes that have moved for it. */
  moved: number = 0;
  /** The bytes of its changes. Sending shows no progress, so they earn their time in advance. */
  toSend: number = 0;

  constructor(readonly began: number) {}
}

/** Calls of one sort that go to Redis together. */
export abstract class Batch<C extends Call = Call> {
  readonly calls: C[] = [];
  size: number = 0;
  /** Its calls have been answered without it. */
  hasFailed: boolean = false;
  /** Set from the arrival of its reply until those before it have been handled. */
  conclude: (() => void) | undefined = undefined;
  /** Whether running it twice, or late, could do harm. */
  abstract readonly changesData: boolean;

  private width: number = 0;
  private concernsAnyKey: boolean = false;

  constructor(
    private capacity: number,
    readonly burst: Burst,
  ) {}

  get isFull(): boolean {
    return this.capacity <= 0;
  }

  /** `false` when there is no room. An empty batch takes any call. */
  add(call: C): boolean {
    const width = this.width + this.widthOf(call);
    const fits = !this.isFull && width <= MOST_ARGUMENTS && this.size + call.size <= MOST_CHARACTERS;
    if (!fits && this.calls.length > 0) return false;
    this.calls.push(call);
    this.width = width;
    this.size += call.size;
    this.capacity -= call.weight;
    this.concernsAnyKey ||= call.id === undefined;
    return true;
  }

  /** Whether it makes a difference if the call goes before this batch. */
  touches({ id }: Call): boolean {
    return this.concernsAnyKey || id === undefined || this.calls.some((call) => call.id === id);
  }

  /** Whether it may be sent only once the batches before it have been answered. */
  waitsForEarlier(_session: PartitionSession): boolean {
    return false;
  }

  fail(failure: Unconfirmed): void {
    if (this.hasFailed) return;
    this.hasFailed = true;
    for (const call of this.calls) call.fail(failure);
  }

  /** Rejects when Redis has answered none of the calls. */
  abstract send(connection: Connection, session: PartitionSession): Promise<unknown>;

  /** Hands each call its reply. Returns the refusal that matters most, if a call met one. */
  abstract answer(): string | undefined;

  /** The arguments that the call would add. */
  protected abstract widthOf(call: C): number;
}
