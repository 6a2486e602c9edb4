/** Seeded chance, by the mulberry32 generator. */
export class Chance {
  constructor(private state: number) {}

  /** From 0 up to, but not including, 1. */
  next(): number {
    this.state = (this.state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(this.state ^ (this.state >>> 15), this.state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  }

  below(limit: number): number {
    return Math.floor(this.next() * limit);
  }

  happens(probability: number): boolean {
    return this.next() < probability;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)]!;
  }

  /** Runs one of the options, as likely as its weight. */
  weigh<T>(options: readonly (readonly [weight: number, make: () => T])[]): T {
    let left = this.next() * options.reduce((sum, [weight]) => sum + weight, 0);
    return options.find(([weight]) => (left -= weight) < 0)![1]();
  }
}
