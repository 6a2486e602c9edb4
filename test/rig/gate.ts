/** A promise that a test settles. Awaiting it, or calling `wait`, counts as reaching it. */
export interface Gate<T = void> extends PromiseLike<T> {
  /** Resolves once something is waiting at the gate. */
  readonly reached: Promise<void>;
  readonly wait: () => Promise<T>;
  readonly open: (value: T) => void;
  readonly fail: (error: unknown) => void;
}

export function gate<T = void>(): Gate<T> {
  let open!: (value: T) => void;
  let fail!: (error: unknown) => void;
  let arrive!: () => void;
  const opened = new Promise<T>((resolve, reject) => {
    open = resolve;
    fail = reject;
  });
  // A gate may fail before anything has reached it.
  opened.catch(() => {});
  const reached = new Promise<void>((resolve) => (arrive = resolve));
  const wait = (): Promise<T> => {
    arrive();
    return opened;
  };
  // oxlint-disable-next-line unicorn/no-thenable -- being awaited is what a gate is for
  return { reached, wait, open, fail, then: (resolved, rejected) => wait().then(resolved, rejected) };
}
