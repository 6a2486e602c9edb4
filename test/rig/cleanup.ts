type Cleanup = () => unknown;

const scopes: Cleanup[][] = [[]];

/** Registers a cleanup with the innermost scope, and returns it in a form that runs only once. */
export function onCleanup(cleanup: Cleanup): () => Promise<void> {
  let done: Promise<unknown> | undefined;
  const once = async (): Promise<void> => {
    await (done ??= (async () => cleanup())());
  };
  scopes.at(-1)?.push(once);
  return once;
}

/** For `beforeEach`, with `closeScope` in `afterEach`: what `beforeAll` started then lives until `closeAll`. */
export function openScope(): void {
  scopes.push([]);
}

/** Closes what was started since the last `openScope`, newest first. */
export async function closeScope(): Promise<void> {
  await run(scopes.length > 1 ? scopes.splice(-1).flat() : []);
}

/** Closes everything that the rig has started, newest first. */
export async function closeAll(): Promise<void> {
  await run(scopes.splice(0, scopes.length, []).flat());
}

async function run(cleanups: Cleanup[]): Promise<void> {
  const failures: unknown[] = [];
  for (const cleanup of cleanups.reverse()) {
    try {
      await cleanup();
    } catch (failure) {
      failures.push(failure);
    }
  }
  if (failures.length > 0) throw new AggregateError(failures, `Cleanup failed: ${failures.join('; ')}`);
}
