import { setTimeout as sleep } from 'node:timers/promises';

/** Repeats an assertion in real time until it neither throws nor returns `false`, and gives its result. */
export async function eventually<T>(assertion: () => T | PromiseLike<T>, timeout = 10_000): Promise<T> {
  const deadline = performance.now() + timeout;
  for (let pause = 2; ; pause = Math.min(pause * 2, 25)) {
    try {
      const result = await assertion();
      if (result === false) throw new Error(`Still false after ${timeout} ms: ${assertion.toString()}`);
      return result;
    } catch (failure) {
      if (performance.now() >= deadline) throw failure;
    }
    await sleep(pause);
  }
}
