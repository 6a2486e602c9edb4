export interface Row {
  readonly id: number;
  readonly version: number;
  readonly [field: string]: unknown;
}

export type RowMaker = (id: number, version?: number) => Row;

/** About 200 bytes as JSON. */
export const smallRow: RowMaker = (id, version = 0) => ({
  id,
  version,
  name: `Product ${id}`,
  sku: `SKU-${id}-EU`,
  price: 19.99,
  inStock: true,
  labels: ['kitchen', 'steel'],
  seller: { id: 17, country: 'NL' },
  summary: 'A sturdy pan with a long handle.',
});

export const datedRow: RowMaker = (id, version) => ({ ...smallRow(id, version), updatedAt: new Date(1.7e12 + id) });

/** A row of about this many bytes as JSON, made of small ones. */
export function rowOf(bytes: number): RowMaker {
  const length = Math.round(bytes / 200);
  return (id, version = 0) => ({ id, version, items: Array.from({ length }, (_, item) => smallRow(item)) });
}

export const keyOf = (id: number): string => `product:${id}`;
export const idOf = (key: string): number => Number(key.slice(key.lastIndexOf(':') + 1));
export const range = (length: number): number[] => Array.from({ length }, (_, index) => index);
export const keysUpTo = (count: number): string[] => range(count).map(keyOf);
