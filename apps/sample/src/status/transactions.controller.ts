import { Body, Controller, Param, Patch, Post } from '@nestjs/common';
import { z } from 'zod';
import { changeSchema, idSchema, type ProductChange } from '../catalogue/product.js';
import { HeldTransactions } from './held-transactions.js';
import { ENDINGS, type Ended, type HeldUpdate } from './status.interface.js';

const endSchema = z.strictObject({ ending: z.enum(ENDINGS) });

@Controller('status')
export class TransactionsController {
  constructor(private readonly transactions: HeldTransactions) {}

  @Post('products/:id/transactions')
  begin(
    @Param('id', { schema: idSchema }) id: number,
    @Body({ schema: changeSchema }) change: ProductChange,
  ): Promise<HeldUpdate> {
    return this.transactions.begin(id, change);
  }

  @Patch('transactions/:transaction')
  end(
    @Param('transaction') transaction: string,
    @Body({ schema: endSchema }) { ending }: z.infer<typeof endSchema>,
  ): Promise<Ended> {
    return this.transactions.end(transaction, ending);
  }
}
