import type { Partition } from '../../redis/partition/partition.js';
import { SET_KEY } from '../../redis/scripts/housekeeping.lua.js';

export const NOTE_LIFETIME: number = 30 * 24 * 3_600_000;

export function noteKey(root: string, source: string): string {
  return `${root}@source/${source}`;
}

/** A line of text in which an app's processes keep how far they have followed a source. */
export class SourceNote {
  private readonly key: string;

  constructor(
    private readonly partition: Partition,
    source: string,
  ) {
    this.key = noteKey(partition.keys.root, source);
  }

  /** `undefined` if there is none, or Redis does not answer. */
  read(): Promise<string | undefined> {
    const { key } = this;
    return new Promise((resolve) =>
      this.partition.read({
        id: undefined,
        weight: 1,
        size: key.length,
        width: 1,
        ask: (request) => request.share(key),
        answer: (request) => resolve(request.sharedValue(key) ?? undefined),
        fail: () => resolve(undefined),
      }),
    );
  }

  write(text: string): void {
    void this.partition.call({ operation: SET_KEY, keys: [this.key], args: [text, NOTE_LIFETIME, 0] });
  }
}
