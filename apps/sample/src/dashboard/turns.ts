import { Injectable } from '@nestjs/common';

/**
 * Runs jobs one at a time. The showings that write share one of these: each starts from the price in the database, and
 * SQLite would freeze a replica whose write met another's open transaction.
 */
@Injectable()
export class Turns {
  private last: Promise<unknown> = Promise.resolve();

  take<Result>(job: () => Promise<Result>): Promise<Result> {
    const turn = this.last.then(job);
    this.last = turn.catch(() => {});
    return turn;
  }
}
