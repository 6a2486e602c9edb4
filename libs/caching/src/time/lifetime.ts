/** The lifetime of a write when nothing names one. Applied on write paths only. */
export const DEFAULT_LIFETIME: number = 60 * 60 * 1000;

const LARGEST_DATE = 8.64e15;

/** When a lifetime that starts at `now` ends. Beyond the largest `Date` is `Infinity`. */
export function expirationOf(now: number, lifetime: number): number {
  const expiration = now + lifetime;
  return expiration > LARGEST_DATE ? Infinity : expiration;
}

/** The inverse of `expirationOf`. Zero or less for an expiration that has passed. */
export function lifetimeUntil(now: number, expiration: number): number {
  return expiration > LARGEST_DATE ? Infinity : expiration - now;
}
