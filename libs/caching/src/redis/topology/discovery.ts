import { setTimeout } from '../../time/real-time.js';
import type { Address, Connection } from '../connection/connection.js';
import { SharedAttempt } from '../connection/retries.js';
import { nameOf } from './topology.js';

/** How long an answer serves the partitions that ask together. */
const ANSWER_LIFETIME = 50;
/** A silent server is given this long before the next is asked as well. */
const HEAD_START = 100;

/** Puts one question to a list of servers, and takes the first answer. */
export class Discovery<Answer> {
  private readonly attempt: SharedAttempt<Answer>;
  private addresses: readonly Address[];

  constructor(
    addresses: readonly Address[],
    private readonly dial: (address: Address) => Promise<Connection>,
    private readonly question: (connection: Connection, address: Address) => Promise<Answer>,
  ) {
    this.addresses = addresses;
    this.attempt = new SharedAttempt(async () => {
      const answer = await this.askInTurn();
      setTimeout(() => this.attempt.forget(), ANSWER_LIFETIME).unref();
      return answer;
    });
  }

  ask(): Promise<Answer> {
    return this.attempt.get();
  }

  forget(): void {
    this.attempt.forget();
  }

  /** These are asked first from now on, and then the `others`. */
  prefer(first: readonly Address[], others: readonly Address[] = this.addresses): void {
    this.addresses = [...new Map([...first, ...others].map((address) => [nameOf(address), address])).values()];
  }

  private async askInTurn(): Promise<Answer> {
    const asked: Promise<Answer>[] = [];
    for (const address of this.addresses) {
      const answer = this.askOne(address);
      asked.push(answer);
      const answered = await new Promise<boolean>((resolve) => {
        setTimeout(resolve, HEAD_START, false).unref();
        answer.then(
          () => resolve(true),
          () => resolve(false),
        );
      });
      if (answered) break;
    }
    return Promise.any(asked).catch((failures: AggregateError) => Promise.reject(failures.errors[0] as Error));
  }

  private async askOne(address: Address): Promise<Answer> {
    const connection = await this.dial(address);
    try {
      return await this.question(connection, address);
    } catch (error) {
      throw connection.failure ?? error;
    } finally {
      connection.close(new Error('answered'));
    }
  }
}
