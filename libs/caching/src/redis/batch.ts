import { classifyRefusal, describeFailure, Unconfirmed } from './failures.js';
import type { Argument } from './link.js';
import type { Operation } from './scripts/operations.js';

/** A number or a list, as the operation's script describes it. */
export type Reply = number | unknown[] | Unconfirmed;

/** `detail` is the second item of a read's reply. */
export type ReplyHandler = (reply: Reply, detail?: unknown) => void;

// Together these keep one script to a few milliseconds.
const MOST_ARGUMENTS = 4000;
const MOST_BYTES = 2 ** 20;

/**
 * Calls that go to Redis as one script. Neighbours with the same operation, cache and argument count form a run, which
 * is sent as `<operation> <scope> <arguments a call> <calls>` and then each call's arguments.
 */
export class Batch {
  /** It starts with room for the script, three keys, the fence, a token, the stream's settings and the witness. */
  readonly args: Argument[] = ['', 3, '', '', '', '', '', '', ''];
  /** The parts of the script that its operations need. */
  parts: number = 0;
  bytes: number = 0;

  private readonly operations: Operation[] = [];
  private readonly handlers: ReplyHandler[] = [];
  private run: number = 0;
  private capacityLeft: number;

  constructor(capacity: number) {
    this.capacityLeft = capacity;
  }

  get calls(): number {
    return this.handlers.length;
  }

  get full(): boolean {
    return this.capacityLeft <= 0 || this.args.length >= MOST_ARGUMENTS || this.bytes >= MOST_BYTES;
  }

  /** `extra` is the work beyond the operation's own, counted in ordinary calls. A tag is about one. */
  add(operation: Operation, scope: string, callArgs: readonly Argument[], handler: ReplyHandler, extra: number): void {
    const { args, run } = this;
    if (run > 0 && args[run] === operation.name && args[run + 1] === scope && args[run + 2] === callArgs.length) {
      (args[run + 3] as number)++;
    } else {
      this.run = args.length;
      args.push(operation.name, scope, callArgs.length, 1);
    }
    for (const argument of callArgs) {
      args.push(argument);
      if (typeof argument === 'string') this.bytes += argument.length;
    }
    this.parts |= operation.parts;
    this.capacityLeft -= operation.weight + extra;
    this.operations.push(operation);
    this.handlers.push(handler);
  }

  /** Hands each call its reply. Returns the refusal that matters most, if a call met one. */
  resolve(replies: unknown[]): string | undefined {
    let refusal: string | undefined;
    let at = 1;
    for (let index = 0; index < this.handlers.length; index++) {
      const { width } = this.operations[index] as Operation;
      let reply = replies[at] as Reply | string;
      if (typeof reply === 'string') {
        const cause = describeFailure(reply);
        if (refusal === undefined || classifyRefusal(cause) === 'away') refusal = cause;
        reply = new Unconfirmed(cause);
      }
      (this.handlers[index] as ReplyHandler)(reply, width > 1 ? replies[at + 1] : undefined);
      at += width;
    }
    return refusal;
  }

  fail(failure: Unconfirmed): void {
    for (const handler of this.handlers) handler(failure);
  }
}
