import { priceSchema } from '../../catalogue/product.js';

// Thousands separators count only before cents, since 1,250 alone is 1.25 to some readers and 1250 to others.
const NOTATIONS = [
  /^(?=.*\d)(?<dollars>\d*)(?:[.,](?<cents>\d{0,2}))?$/,
  /^(?<dollars>[1-9]\d{0,2}(?:,\d{3})+)\.(?<cents>\d{1,2})$/,
  /^(?<dollars>[1-9]\d{0,2}(?:\.\d{3})+),(?<cents>\d{1,2})$/,
];

/** The cents in a price as someone typed it, or `undefined` unless it can mean only one valid amount. */
export function parsePrice(typed: string): number | undefined {
  const amount = typed.trim().replace(/^\$\s*/, '');
  const parts = NOTATIONS.map((notation) => notation.exec(amount)?.groups).find(Boolean);
  if (!parts) return undefined;
  const { dollars = '', cents = '' } = parts;
  return priceSchema.safeParse(Number(dollars.replaceAll(/\D/g, '') + cents.padEnd(2, '0'))).data;
}

/** A dollar more, or a dollar less where that would be too much. */
export function anotherPrice(cents: number): number {
  return priceSchema.safeParse(cents + 100).data ?? cents - 100;
}

export function formatChange(fromCents: number, toCents: number): string {
  return `from ${formatPrice(fromCents)} to ${formatPrice(toCents)}`;
}

export function formatPrice(cents: number): string {
  return (cents / 100).toLocaleString('en-US', { style: 'currency', currency: 'USD' });
}
