import { hash, randomBytes } from 'node:crypto';
import { CacheValueError } from '../errors.js';
import { type Adapter, adapterFor } from './adapters/index.js';
import type { Fields } from './format.js';
import { findHiddenState } from './hidden-state.js';
import { chainOf, classNameOf, codeOf, sourceOf } from './prototypes.js';
import { hiddenState } from './refusal.js';

/** Past this many property names, a class is a dictionary, and its names say nothing about it. */
const MOST_PROPERTIES = 1000;

/** The entry is sound, but this process has not met one of its classes. That is a miss, and nothing to report. */
export class UnlearnedClassError extends CacheValueError {}

export class LearnedClass {
  /** What entries call it: `name:fingerprint:nonce`. Only this process knows the nonce. */
  id: string;
  /** Stand for the open caches that have stored an instance. */
  readonly users: Set<object> = new Set();
  isForgotten: boolean = false;
  private readonly properties: Set<string> = new Set();

  constructor(
    readonly prototype: object,
    readonly adapter: Adapter | undefined,
    readonly signature: string,
  ) {
    this.id = `${signature}:${randomBytes(6).toString('base64url')}`;
  }

  noteProperties(fields: Fields): void {
    if (this.properties.size < MOST_PROPERTIES) for (const name of Object.keys(fields)) this.properties.add(name);
  }

  /** A compiler may drop a class's fields from its source, which leaves only instances to tell it from a namesake. */
  hasShown(fields: Fields): boolean {
    return this.properties.size >= MOST_PROPERTIES || Object.keys(fields).every((name) => this.properties.has(name));
  }
}

/**
 * The classes whose instances this process has stored. An entry from this process names its class exactly. One from
 * another process is matched by signature: the name, and a fingerprint of the code. Two classes with one signature are
 * twins, and a process that has met both neither offers nor accepts that signature.
 *
 * A class is held weakly, since some are made for one query or one tenant's connection.
 */
class LearnedClasses {
  /** A string is the reason why the class cannot be learned. */
  private readonly byType: WeakMap<Function, LearnedClass | string> = new WeakMap();
  private readonly byId: Map<string, WeakRef<LearnedClass>> = new Map();
  private readonly bySignature: Map<string, WeakRef<LearnedClass> | 'twins'> = new Map();
  private readonly forgetter: FinalizationRegistry<string> = new FinalizationRegistry((id) => this.byId.delete(id));

  /** Throws a `Refusal` for a class with hidden state. */
  learn(type: Function, instance: object): LearnedClass {
    let learned = this.byType.get(type);
    if (learned === undefined || (typeof learned === 'object' && learned.isForgotten))
      this.byType.set(type, (learned = this.study(type, instance)));
    if (typeof learned === 'string') throw hiddenState(instance, learned);
    return learned;
  }

  find(id: string, payload: unknown): LearnedClass {
    const own = this.byId.get(id)?.deref();
    if (own) return own;
    const match = this.bySignature.get(id.slice(0, id.lastIndexOf(':')));
    const learned = match === 'twins' ? undefined : match?.deref();
    if (learned && (learned.adapter || learned.hasShown(payload as Fields))) return learned;
    throw new UnlearnedClassError(`This process has not stored an instance of ${id.slice(0, 80).split(':')[0]} yet.`);
  }

  /** Forgets the classes that no other cache uses. After a hot reload, their entries must not bring the old code back. */
  release(user: object): void {
    const known = [...this.byId].flatMap(([id, reference]) => {
      const learned = reference.deref();
      return learned ? { id, learned } : [];
    });
    const unused = new Set(
      known.map(({ learned }) => learned).filter(({ users }) => users.delete(user) && users.size === 0),
    );
    const kept = new Set(known.filter(({ learned }) => !unused.has(learned)).map(({ learned }) => learned.signature));
    for (const { id, learned } of known.filter(({ learned }) => unused.has(learned))) {
      learned.isForgotten = true;
      this.byId.delete(id);
      if (!kept.has(learned.signature)) this.bySignature.delete(learned.signature);
    }
  }

  private study(type: Function, instance: object): LearnedClass | string {
    const adapter = adapterFor(type);
    if (adapter?.base) return this.learn(adapter.base, instance);
    const hidden = adapter?.seesAllState ? undefined : findHiddenState(instance);
    if (hidden) return hidden;
    const prototype = type.prototype as object;
    const signature = `${classNameOf(instance)}:${fingerprintOf(type, adapter)}`;
    const learned = new LearnedClass(prototype, adapter, signature);
    this.index(learned);
    const earlier = this.bySignature.get(signature);
    this.bySignature.set(signature, earlier ? 'twins' : new WeakRef(learned));
    if (earlier) this.keepToThisProcess(learned);
    if (earlier && earlier !== 'twins') this.keepToThisProcess(earlier.deref());
    return learned;
  }

  private keepToThisProcess(learned: LearnedClass | undefined): void {
    if (!learned) return;
    learned.id = learned.id.replace(/:[^:]*(:[^:]*)$/, ':$1');
    this.index(learned);
  }

  private index(learned: LearnedClass): void {
    this.byId.set(learned.id, new WeakRef(learned));
    this.forgetter.register(learned, learned.id);
  }
}

function fingerprintOf(type: Function, adapter: Adapter | undefined): string {
  const code = [type, ...chainOf(type.prototype as object).flatMap(codeOf)].map(sourceOf);
  return hash('sha256', JSON.stringify([code, adapter?.traits]), 'base64url').slice(0, 11);
}

export const learnedClasses: LearnedClasses = new LearnedClasses();
