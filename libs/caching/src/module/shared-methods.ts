import type { CacheLogger } from '../reporting/reporting.interface.js';
import { encodeKey } from '../values/keys.js';
import { chainOf, sourceOf } from '../values/prototypes.js';
import { type CacheUse, type StoringMethod, usesOf } from './cache-uses.js';

export interface Provided {
  readonly token?: unknown;
  /** For a scope other than the default, Nest keeps an object with the class and no fields. */
  readonly instance: unknown;
}

/** A provider, with one of its methods that store their results. */
interface Holder extends Provided {
  readonly instance: object;
  readonly use: CacheUse;
  readonly stores: StoringMethod;
}

/**
 * Finds the providers that would get each other's results, since they have one method from a base class, a mixin or a
 * factory, and its key is the same for both. Adding the class to the key would hide the entry from `remove`.
 */
export class SharedMethods {
  /** Known only by their calls, such as those from `ModuleRef.create`. */
  private readonly unlisted: Holder[] = [];
  private readonly reported: Set<string> = new Set();

  constructor(
    private readonly providers: () => readonly Provided[],
    private readonly logger: CacheLogger,
  ) {}

  /** Reports what needs no call to tell: a key that never looks at its instance. */
  review(): void {
    const holders = this.holders();
    for (const { instance, use, stores } of holders) {
      if (/\bthis\b/.test(sourceOf(stores.key))) continue;
      const rival = rivalsOf(instance, use, holders).find((other) => other.stores.key === stores.key);
      if (rival) this.report(use, instance, rival.instance);
    }
  }

  /** Whether no other provider would make the same key of these arguments. It throws where they make no key. */
  hasOwnKeys(instance: object, use: CacheUse, args: unknown[]): boolean {
    const { stores } = use;
    if (!stores) return true;
    const holders = [...this.holders(), ...this.unlisted];
    const rivals = rivalsOf(instance, use, holders);
    const own = rivals.length > 0 && encodeKey(stores.key.apply(instance, args));
    const rival = rivals.find((other) => (keyFor(other, instance, args) ?? own) === own);
    if (rival) this.report(use, instance, rival.instance);
    if (!holders.some((holder) => holder.use === use && holder.instance.constructor === instance.constructor))
      this.unlisted.push({ instance: Object.create(Object.getPrototypeOf(instance) as object) as object, use, stores });
    return !rival;
  }

  private holders(): Holder[] {
    return this.providers().flatMap(({ token, instance }) =>
      usesOf(instance).flatMap((use) =>
        use.stores && reaches(instance as object, use.stores)
          ? { token, instance: instance as object, use, stores: use.stores }
          : [],
      ),
    );
  }

  private report({ site }: CacheUse, ...instances: object[]): void {
    if (this.reported.size === this.reported.add(site).size) return;
    const names = instances.map((instance) => instance.constructor.name).join(' and ');
    this.logger.warn(
      `${site} caches nothing: the providers ${names} share it, and its key does not tell them apart. ` +
        'Add what differs, as in key(id) { return [this.constructor.name, id]; }, here and where it is evicted.',
    );
  }
}

/** One class under one token is one provider, in however many modules or requests. */
function rivalsOf(instance: object, { site, cache }: CacheUse, holders: readonly Holder[]): Holder[] {
  const sharers = holders.filter(({ use }) => use.site === site && use.cache === cache);
  const listed = sharers.filter(
    (holder) => holder.token !== undefined && holder.instance.constructor === instance.constructor,
  );
  const tokens = listed.filter((holder) => holder.instance === instance).map(({ token }) => token);
  const alike = listed.filter(({ token }) => tokens.length === 0 || tokens.includes(token));
  const others = listed.filter((holder) => alike.every((same) => same.instance !== holder.instance));
  return [...sharers.filter((holder) => holder.instance.constructor !== instance.constructor), ...others];
}

/** A rival of which there is no instance is taken to have the caller's fields. */
function keyFor({ instance, stores }: Holder, caller: object, args: unknown[]): string | undefined {
  const isMade = Object.keys(instance).length > 0;
  const rival: unknown = isMade ? instance : Object.create(instance, Object.getOwnPropertyDescriptors(caller));
  try {
    return encodeKey(stores.key.apply(rival, args));
  } catch {
    return undefined;
  }
}

/** A subclass that overrides the method shares it only by calling it. */
function reaches(instance: object, { prototype, name }: StoringMethod): boolean {
  const chain = chainOf(Object.getPrototypeOf(instance) as object);
  const overrides = chain.slice(0, chain.indexOf(prototype)).filter((link) => Object.hasOwn(link, name));
  return overrides.every((link) => /\bsuper[.[]/.test(sourceOf(link.constructor)));
}
