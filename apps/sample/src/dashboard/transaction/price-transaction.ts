import { ConflictException } from '@nestjs/common';
import type { Ended, Ending, HeldUpdate } from '../../status/status.interface.js';
import type { Replica } from '../fleet.js';
import { ask, SHOWN_PRODUCT } from '../replica-client.js';

export interface PriceTransaction extends HeldUpdate {
  end: (ending: Ending) => Promise<Ended>;
}

/** Has a replica change the price inside a transaction, and keep that open. */
export async function beginPriceTransaction(writer: Replica, priceCents: number): Promise<PriceTransaction> {
  const body = { priceCents };
  const update = await ask<HeldUpdate>(writer, `${SHOWN_PRODUCT}/transactions`, { method: 'POST', body });
  const end = (ending: Ending): Promise<Ended> =>
    ask(writer, `/status/transactions/${update.transaction}`, { method: 'PATCH', body: { ending } });
  if (update.changed) return { ...update, end };
  await end('rollback');
  throw new ConflictException('Someone else had just set that price, so nothing changed. Try again.');
}
