import { isDeepStrictEqual } from 'node:util';
import type { Product } from '../../catalogue/product.js';
import { productOf, type Answering } from '../replica-client.js';
import { broken, excused, kept, type Verdict } from '../verdict.js';

const READS_PER_REPLICA = 5;

/** Reads the product from every replica, as customers would while a transaction is open. */
export async function readFrom(replicas: readonly Answering[]): Promise<Product[]> {
  const reads = replicas.flatMap(({ replica }) => Array.from({ length: READS_PER_REPLICA }, () => productOf(replica)));
  return (await Promise.all(reads)).filter((product) => product !== undefined);
}

/** Whether the reads were spared a change that was not committed. */
export function judgeReads(reads: readonly Product[], uncommitted: Product): Verdict {
  if (reads.length === 0) return excused('no replica answered, so there was nothing to check');
  // The whole row is compared, since a replica that is behind may have the same price from an earlier save.
  const leaks = reads.filter((product) => isDeepStrictEqual(product, uncommitted)).length;
  const evidence = `${leaks} of ${reads.length} reads outside the transaction saw its price`;
  return leaks === 0 ? kept(evidence) : broken(evidence);
}
