import { Redis, type RedisOptions } from 'ioredis';
import { withRealNextTick } from '../../time/real-time.js';
import { isLoggedOut, withoutData } from './failures.js';
import { type Argument, Request } from './request.js';

/** ioredis, with nothing left for its instrumentation or its debug log to give away. */
export class DiscreetClient extends Redis {
  /** Whether the server has sent a command elsewhere. */
  hasRedirected: boolean = false;

  constructor(options: RedisOptions) {
    super({ ...options, replyMapping: 'legacy' });
    // ioredis logs in through these two methods.
    for (const name of ['hello', 'auth']) {
      const send = (args: Argument | Argument[]): unknown => this.sendCommand(new Request(name, [args].flat()));
      Object.assign(this, { [name]: send });
    }
    // These wait for the next tick, which under fake timers would never come.
    for (const name of ['connect', 'setStatus']) {
      const method = Reflect.get(this, name) as (...args: unknown[]) => unknown;
      Object.assign(this, { [name]: (...args: unknown[]) => withRealNextTick(() => method.apply(this, args)) });
    }
  }

  /** Every refusal passes through here before anything else sees it. */
  override handleReconnection(...[error, item]: Parameters<Redis['handleReconnection']>): void {
    error.message = withoutData(error.message);
    error.stack = `${error.name}: ${error.message}`;
    this.hasRedirected ||= error.message.startsWith('MOVED');
    super.handleReconnection(error, item);
    // A connection whose login has lapsed is of no more use, and the next one logs in anew.
    if (this.status === 'ready' && isLoggedOut(error)) this.emit('error', error);
  }
}
