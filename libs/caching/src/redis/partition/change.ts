import { haveSameTags, NO_TAGS } from '../../options/call-options.js';
import type { Unconfirmed } from '../../reporting/unconfirmed.js';
import type { Argument } from '../connection/request.js';
import type { Operation } from '../scripts/script.js';
import type { Call } from './batch.js';
import type { Stream } from './stream.js';

/** One call of a script's operation. */
export interface ChangeRequest {
  readonly operation: Operation;
  /** Percent-encoded. */
  readonly cache?: string;
  readonly id?: string;
  /** The run pins the marks of its cache and of these tags, for this long. */
  readonly tags?: readonly string[];
  readonly lifetime?: number;
  /** After those of the entry and its mark. */
  readonly keys?: readonly string[];
  readonly args?: readonly Argument[];
  /** For an operation on a stream, and no cache. */
  readonly stream?: Stream;
  /** This process has not applied the change to its own copies, so it has to hear of it like any other. */
  readonly isForeign?: boolean;
}

const NONE: readonly never[] = [];

export class Change implements Call {
  readonly operation: Operation;
  readonly cache: string;
  readonly id: string | undefined;
  readonly tags: readonly string[];
  readonly lifetime: number;
  readonly keys: readonly string[];
  readonly args: readonly Argument[];
  readonly stream: Stream | undefined;
  readonly isForeign: boolean;
  readonly weight: number;
  readonly size: number;
  /** The token of the script that it was last sent in. */
  sentWith: string | undefined = undefined;

  /** `settle` gets the operation's reply or an `Unconfirmed`. It may run at once, and must not throw. */
  constructor(
    request: ChangeRequest,
    readonly settle: (reply: unknown) => void,
  ) {
    this.operation = request.operation;
    this.cache = request.cache ?? '';
    this.id = request.id;
    this.tags = request.tags ?? NO_TAGS;
    this.lifetime = request.lifetime ?? 1;
    this.keys = request.keys ?? NONE;
    this.args = request.args ?? NONE;
    this.stream = request.stream;
    this.isForeign = request.isForeign ?? false;
    this.weight = this.operation.weight;
    this.size = 2 * (this.id?.length ?? 0) + charactersIn(this.args) + charactersIn(this.keys);
  }

  fail(failure: Unconfirmed): void {
    this.settle(failure);
  }

  continuesRunOf(other: Change): boolean {
    const { operation, cache, stream, tags } = other;
    return (
      operation === this.operation && cache === this.cache && stream === this.stream && haveSameTags(tags, this.tags)
    );
  }
}

/** As the scripts take a lifetime: 0 is unbounded. */
export function lifetimeArgument(lifetime: number): number {
  return lifetime === Infinity ? 0 : Math.ceil(lifetime);
}

function charactersIn(args: readonly Argument[]): number {
  let characters = 0;
  for (const argument of args) if (typeof argument === 'string') characters += argument.length;
  return characters;
}
