// A module hook, by which the tracker imports a contestant where it names our package. So all cache the same things.
import type { InitializeHook, ResolveHook } from 'node:module';

let contestant: string;

export const initialize: InitializeHook<string> = (url) => void (contestant = url);

export const resolve: ResolveHook = (specifier, context, next) =>
  next(
    specifier === 'nestjs-coherent-cache' && context.parentURL?.includes('/apps/tracker/src/') ? contestant : specifier,
    context,
  );
