// As much of TypeORM as `followTransactions` touches. It needs no rows, since the checker knows who read when.

export class QueryRunner {
  readonly manager: { queryRunner: QueryRunner } = { queryRunner: this };
  isTransactionActive = false;
  isReleased = false;

  async startTransaction(): Promise<void> {
    this.isTransactionActive = true;
  }

  async commitTransaction(): Promise<void> {
    this.isTransactionActive = false;
  }

  async rollbackTransaction(): Promise<void> {
    this.isTransactionActive = false;
  }

  async release(): Promise<void> {
    this.isReleased = true;
  }

  async query(_sql: string): Promise<void> {}
}

export class DataSource {
  readonly '@instanceof' = Symbol.for('DataSource');
  readonly options = {};
  readonly driver = {};
  readonly manager = { transaction: () => Promise.reject(new Error('The simulator uses runners.')) };

  createQueryRunner(): QueryRunner {
    return new QueryRunner();
  }
}
