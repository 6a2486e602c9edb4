export interface Timer {
  cancel(): void;
}

/** `setTimeout` fires at once when given more than this. */
export const LONGEST_SYSTEM_DELAY: number = 2 ** 31 - 1;

/** The library's only source of time, and its own injection token. A subclass needs to write only `now`. */
export abstract class TimeProvider {
  /** Epoch milliseconds. */
  abstract now(): number;

  /** Milliseconds since any start, which setting the clock does not move. With it, a step back changes no lifetime. */
  monotonic?(): number;

  /** Calls back once after `delay` milliseconds, or never for `Infinity`. Does not keep the process alive. */
  schedule(delay: number, callback: () => void): Timer {
    return scheduleOn(globalThis, delay, callback);
  }
}

/** A timer stays with the functions that began it, even if they are replaced meanwhile. */
export function scheduleOn(
  { setTimeout, clearTimeout }: Pick<typeof globalThis, 'setTimeout' | 'clearTimeout'>,
  delay: number,
  callback: () => void,
): Timer {
  let handle: NodeJS.Timeout | undefined;
  const wait = (left: number): void => {
    const step = Math.min(Math.max(left, 0), LONGEST_SYSTEM_DELAY);
    handle = setTimeout(left > step ? (): void => wait(left - step) : callback, step).unref();
  };
  if (delay !== Infinity) wait(delay);
  return { cancel: (): void => clearTimeout(handle) };
}

export class SystemTimeProvider extends TimeProvider {
  now(): number {
    return Date.now();
  }

  override monotonic(): number {
    return performance.now();
  }
}
