export function quantile(samples: readonly number[], share: number): number {
  const sorted = samples.toSorted((a, b) => a - b);
  const position = (sorted.length - 1) * share;
  const below = sorted[Math.floor(position)]!;
  return below + (sorted[Math.ceil(position)]! - below) * (position % 1);
}

export const median = (samples: readonly number[]): number => quantile(samples, 0.5);

/** Numbers in [0, 1), the same for every contestant and every run. */
export function seededRandom(seed: number): () => number {
  return () => (seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}

/** Draws ranks below `count`, each with a weight of 1 / (rank + 1) ^ exponent. */
export function zipf(count: number, exponent: number, random: () => number): () => number {
  let total = 0;
  const cumulative = Float64Array.from({ length: count }, (_, rank) => (total += (rank + 1) ** -exponent));
  return () => {
    const target = random() * total;
    let low = 0;
    for (let high = count - 1; low < high;) {
      const middle = (low + high) >> 1;
      if (cumulative[middle]! < target) low = middle + 1;
      else high = middle;
    }
    return low;
  };
}
