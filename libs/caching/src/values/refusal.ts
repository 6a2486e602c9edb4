import { CacheValueError } from '../errors.js';

/** A property name, an index, or a ready-made piece of a path. */
export type Step = string | number | { readonly text: string };

const MAX_STEPS_SHOWN = 12;
const MAX_NAME_SHOWN = 60;

/** Why a value cannot be stored. It gathers its path while the walk unwinds, so a walk that succeeds tracks none. */
export class Refusal extends Error {
  private readonly trail: { holder: object; step: Step }[] = [];

  /** `problem` continues the sentence "Cannot cache value.path: ". */
  constructor(problem: string, options?: ErrorOptions) {
    super(problem, options);
  }

  /** Anything else that is thrown during the walk comes from a getter, a proxy or an `encode`. */
  static from(error: unknown): Refusal {
    if (error instanceof Refusal) return error;
    return new Refusal('reading or encoding it threw an error, which is the cause of this one', { cause: error });
  }

  under(holder: object, step: Step): this {
    this.trail.unshift({ holder, step });
    return this;
  }

  toValueError(): CacheValueError {
    // A cycle shows itself by running into a limit.
    const seen = new Set<object>();
    const repeat = this.trail.findIndex(({ holder }) => seen.size === seen.add(holder).size);
    const steps = this.trail.slice(0, repeat < 0 ? undefined : repeat).map(({ step }) => step);
    const problem = repeat < 0 ? this.message : 'it refers back to an object that holds it. Remove the cycle';
    const path = steps.slice(0, MAX_STEPS_SHOWN).map(formatStep).join('') + (steps.length > MAX_STEPS_SHOWN ? '…' : '');
    return new CacheValueError(`Cannot cache value${path}: ${problem}.`, 'cause' in this ? { cause: this.cause } : {});
  }
}

function formatStep(step: Step): string {
  if (typeof step === 'object') return step.text;
  if (typeof step === 'number') return `[${step}]`;
  const name = step.slice(0, MAX_NAME_SHOWN);
  return /^[A-Za-z_$][\w$]*$/.test(name) ? `.${name}` : `[${JSON.stringify(name)}]`;
}

export function tooLarge(): Refusal {
  return new Refusal('the encoded value exceeds the limit of 32 MiB. Cache it in smaller parts');
}

export function unknownClass(instance: object): Refusal {
  const name: unknown = (instance.constructor as Function | undefined)?.name;
  if (typeof name !== 'string' || name === '' || name === 'Object') {
    return new Refusal('it has a prototype that is not among the `classes` of the cache. Copy it into a plain object');
  }
  if (name === 'Promise') return new Refusal('it is a Promise. Await it first');
  return new Refusal(
    `it is an instance of ${name}, which is not among the \`classes\` of the cache. ` +
      `Add ${name} or { type: ${name}, encode, decode } to them, or convert it to plain data`,
  );
}
