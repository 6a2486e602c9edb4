import { INTERCEPTORS_METADATA } from '@nestjs/common/constants.js';
import { MetadataScanner, type ModulesContainer } from '@nestjs/core';

/** A ts-rest method only returns its implementation. These call it and set its status, so they are the handler. */
const PART_OF_HANDLER = /^TsRest(?:Handler)?Interceptor$/;

/** Each module with a cached route has an interceptor of its own, and one pass serves them all. */
const ordered = new WeakSet<ModulesContainer>();

/**
 * Moves the caching interceptor next to each handler that has it, so that a hit skips no other. It comes after every
 * decorator has run, and before Nest builds its routes.
 */
export function makeInnermost(caching: Function, modules: ModulesContainer): void {
  if (ordered.has(modules)) return;
  ordered.add(modules);
  const depthOf = (interceptor: { name?: string }): number =>
    interceptor === caching ? 1 : PART_OF_HANDLER.test(interceptor.name ?? '') ? 2 : 0;
  const scanner = new MetadataScanner();
  for (const { metatype } of [...modules.values()].flatMap((host) => [...host.controllers.values()])) {
    const prototype = metatype?.prototype as Record<string, Function>;
    for (const handler of scanner.getAllMethodNames(prototype).map((name) => prototype[name] as Function)) {
      const interceptors = Reflect.getMetadata(INTERCEPTORS_METADATA, handler) as object[] | undefined;
      if (interceptors?.includes(caching)) interceptors.sort((a, b) => depthOf(a) - depthOf(b));
    }
  }
}
