/** Fields, values or members in one call. It keeps a script short, and below the limit of Lua's `unpack`. */
export const MOST_ITEMS: number = 1000;

export function chunksOf<T>(items: readonly T[]): T[][] {
  return Array.from({ length: Math.ceil(items.length / MOST_ITEMS) }, (_, index) =>
    items.slice(index * MOST_ITEMS, (index + 1) * MOST_ITEMS),
  );
}
