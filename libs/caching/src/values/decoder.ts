import { CacheValueError } from '../errors.js';
import { defineProperties } from './adapters/own-properties.js';
import { BUILT_INS } from './built-ins.js';
import type { ListedClasses } from './classes.js';
import { type Fields, looksTagged, Tag } from './format.js';
import { LearnedClass, learnedClasses } from './learned-classes.js';

const SPECIAL_NUMBERS: readonly unknown[] = ['-0', 'NaN', 'Infinity', '-Infinity'];
const HEXADECIMAL = /^-?[0-9a-f]+$/;

/** The number of a shared object, or `undefined` for one that nothing refers to. */
type Slot = number | undefined;

/**
 * Builds a value from parsed JSON with tagged arrays. The value has no object in common with the JSON, so one parse
 * serves any number of copies. What is costly to work out, a class or bytes, is left in the JSON for the next copy.
 */
export class Decoder {
  /** Whether the value holds only what can be frozen. */
  freezable: boolean = true;
  private shared: Map<unknown, unknown> | undefined = undefined;

  constructor(private readonly classes: ListedClasses) {}

  get hasSharedParts(): boolean {
    return this.shared !== undefined;
  }

  fromJson(json: unknown, slot?: Slot): unknown {
    if (typeof json !== 'object' || json === null) return json;
    if (!Array.isArray(json)) return this.fields(json as Fields, slot);
    return looksTagged(json) ? this.tagged(json, slot) : this.array(json, slot);
  }

  /** A container is kept before it is filled, since what it holds may refer back to it. */
  protected keep<T>(value: T, slot: Slot): T {
    if (slot !== undefined) (this.shared ??= new Map()).set(slot, value);
    return value;
  }

  private tagged(json: unknown[], slot: Slot): unknown {
    if (json.length === 3) return this.named(json, slot);
    const [tag, payload] = json;
    check(json.length === (tag === Tag.undefined ? 1 : 2));
    switch (tag) {
      case Tag.date:
        check(payload === null || typeof payload === 'number');
        return this.keep(new Date(payload ?? NaN), slot);
      case Tag.undefined:
        return undefined;
      case Tag.reference:
        check(this.shared?.has(payload) === true);
        return this.shared?.get(payload);
      case Tag.number:
        check(SPECIAL_NUMBERS.includes(payload));
        return Number(payload);
      case Tag.bigint:
        check(typeof payload === 'string' && HEXADECIMAL.test(payload));
        return payload.startsWith('-') ? -BigInt(`0x${payload.slice(1)}`) : BigInt(`0x${payload}`);
      case Tag.array:
        return this.array(asArray(payload), slot);
      case Tag.bare:
        return this.instance(null, payload, slot);
      case Tag.set:
        return this.set(asArray(payload), slot);
      case Tag.map:
        return this.map(asArray(payload), slot);
      case Tag.buffer:
        return this.keep(Buffer.from(this.bytes(json)), slot);
      case Tag.bytes:
        return this.keep(new Uint8Array(this.bytes(json)), slot);
      default:
        throw malformed();
    }
  }

  protected named(json: unknown[], slot: Slot): unknown {
    const [tag, name, payload] = json;
    switch (tag) {
      case Tag.learned: {
        this.freezable = false;
        if (typeof name === 'string') json[1] = learnedClasses.find(name, payload);
        const learned = json[1];
        check(learned instanceof LearnedClass);
        if (learned.adapter) return this.converted(learned.adapter, payload, slot);
        return this.instance(learned.prototype, payload, slot);
      }
      case Tag.shared:
        check(typeof name === 'number');
        return this.fromJson(payload, name);
      case Tag.with: {
        this.freezable = false;
        const holder = this.fromJson(name, slot) as object;
        return defineProperties(holder, [{}, this.instance(null, payload, undefined) as Fields]);
      }
      case Tag.instance: {
        const listed = this.classes.byName.get(name);
        return this.instance(listedAs(name, listed?.codec ? undefined : listed).prototype, payload, slot);
      }
      case Tag.custom:
        return this.converted(listedAs(name, this.classes.byName.get(name)?.codec), payload, slot);
      case Tag.adapted:
        return this.converted(listedAs(name, this.classes.byName.get(name)?.adapter), payload, slot);
      case Tag.builtIn: {
        const builtIn = BUILT_INS.get(name);
        check(builtIn !== undefined);
        return this.converted(builtIn, payload, slot);
      }
      default:
        throw malformed();
    }
  }

  private fields(json: Fields, slot: Slot): Fields {
    // The copy owns every name already, so assigning to `__proto__` sets a property like any other.
    const fields = this.keep({ ...json }, slot);
    for (const name in json) {
      const field = json[name];
      if (typeof field === 'object' && field !== null && Object.hasOwn(json, name)) fields[name] = this.fromJson(field);
    }
    return fields;
  }

  /** The prototype comes last, so that neither a constructor nor a setter runs. */
  private instance(prototype: object | null, json: unknown, slot: Slot): unknown {
    check(typeof json === 'object' && json !== null && !Array.isArray(json));
    return Object.setPrototypeOf(this.fields(json as Fields, slot), prototype);
  }

  private converted(source: { decode(payload: unknown): unknown }, json: unknown, slot: Slot): unknown {
    this.freezable = false;
    return this.keep(source.decode(this.fromJson(json)), slot);
  }

  private array(json: unknown[], slot: Slot): unknown[] {
    const items = this.keep(json.slice(), slot);
    for (let index = 0; index < json.length; index++) {
      if (typeof json[index] === 'object') items[index] = this.fromJson(json[index]);
    }
    return items;
  }

  private set(json: unknown[], slot: Slot): Set<unknown> {
    const set = this.keep(new Set(), slot);
    for (const member of json) set.add(this.fromJson(member));
    return set;
  }

  private map(json: unknown[], slot: Slot): Map<unknown, unknown> {
    const map = this.keep(new Map<unknown, unknown>(), slot);
    for (const pair of json) {
      check(Array.isArray(pair) && pair.length === 2);
      map.set(this.fromJson(pair[0]), this.fromJson(pair[1]));
    }
    return map;
  }

  private bytes(json: unknown[]): Buffer {
    this.freezable = false;
    const base64 = json[1];
    if (Buffer.isBuffer(base64)) return base64;
    check(typeof base64 === 'string' && base64.length % 4 === 0);
    // A small Buffer is otherwise a view of a pooled slab, all of which a long-lived entry would keep alive.
    const bytes = Buffer.allocUnsafeSlow(Buffer.byteLength(base64, 'base64'));
    // Node skips characters that are not base64, which leaves fewer bytes than the text promised.
    check(bytes.write(base64, 'base64') === bytes.length);
    return (json[1] = bytes);
  }
}

/** Gives what an instance was stored as, in its place. No code of a class runs, and no state is hidden. */
export class PlainDecoder extends Decoder {
  protected override named(json: unknown[], slot: Slot): unknown {
    if (json[0] === Tag.shared) return super.named(json, slot);
    if (json[0] === Tag.with) return [this.fromJson(json[1], slot), this.fromJson(json[2])];
    // A payload that is no container, such as a decimal's text, does not keep itself.
    return this.keep(this.fromJson(json[2], slot), slot);
  }
}

function listedAs<Form>(name: unknown, form: Form | undefined): Form {
  if (form !== undefined) return form;
  throw new CacheValueError(
    `The stored value holds an instance of ${JSON.stringify(name).slice(0, 80)}, ` +
      'which the `classes` of this cache do not list in that form.',
  );
}

function asArray(json: unknown): unknown[] {
  check(Array.isArray(json));
  return json;
}

function check(condition: boolean): asserts condition {
  if (!condition) throw malformed();
}

export function malformed(options?: ErrorOptions): CacheValueError {
  return new CacheValueError('The stored value cannot be decoded.', options);
}
