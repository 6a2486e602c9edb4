/** What the parts of a Redis store know of their cache. */
export interface StoredCache {
  /** Percent-encoded. */
  readonly name: string;
  readonly kind: string;
  /** Encoded, and empty for none. */
  readonly version: string;
  /** How long an entry outlives its lifetime. */
  readonly grace: number;
  /** In bytes. `Infinity` for no compression. */
  readonly compressAbove: number;
  /** A loaded entry without this tag was loaded while the app's sources were not watched. */
  readonly sourcesTag?: string;
}

/** As a header has it. */
export function graceOf({ grace }: StoredCache): string {
  return grace > 0 ? String(grace) : '';
}
