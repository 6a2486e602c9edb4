/** Seeded choices, so that every contestant gets the same rows and requests. */
export class Chance {
  constructor(private state: number) {}

  /** In [0, 1), by Mulberry32. */
  next(): number {
    let bits = (this.state = (this.state + 0x6d2b79f5) | 0);
    bits = Math.imul(bits ^ (bits >>> 15), bits | 1);
    bits ^= bits + Math.imul(bits ^ (bits >>> 7), bits | 61);
    return ((bits ^ (bits >>> 14)) >>> 0) / 2 ** 32;
  }

  any<T>(items: readonly T[]): T {
    return items[Math.floor(this.next() * items.length)]!;
  }

  /** Close to Zipf's law: the nth item comes up about 1/n as often as the first. */
  skewed<T>(items: readonly T[]): T {
    return items[Math.floor((items.length + 1) ** this.next()) - 1]!;
  }

  weighted<Name extends string>(percentages: Record<Name, number>): Name {
    let left = this.next() * 100;
    return (Object.keys(percentages) as Name[]).find((name) => (left -= percentages[name]) < 0)!;
  }
}
