import { types } from 'node:util';
import { intercept } from '../databases/interception.js';

export type StartHook = 'onModuleInit' | 'onApplicationBootstrap';

/** Makes the next call of a provider's hook, if it has one, wait for `step` too. Nest has no hook between two others. */
export function afterHook(provider: unknown, hook: StartHook, step: () => Promise<void>): void {
  if (typeof provider !== 'object' || provider === null || types.isProxy(provider)) return;
  const hooked = provider as Record<StartHook, () => unknown>;
  // A hook that is the provider's own property may be a test's spy, which has to stay in sight.
  if (typeof hooked[hook] !== 'function' || Object.hasOwn(provider, hook) || !Object.isExtensible(provider)) return;
  const undo = intercept(hooked, hook, async (call) => {
    undo();
    const result = await call();
    await step();
    return result;
  });
}
