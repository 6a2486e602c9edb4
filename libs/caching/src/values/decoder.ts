import { CacheValueError } from '../errors.js';
import type { ClassRegistry, KnownClass } from './classes.js';
import { type Fields, looksTagged, Tag } from './format.js';
import { Copier, freezeDate, freezeMap, freezeSet } from './freezing.js';

const SPECIAL_NUMBERS: readonly unknown[] = ['-0', 'NaN', 'Infinity', '-Infinity'];
const HEXADECIMAL = /^-?[0-9a-f]+$/;

/**
 * Turns parsed JSON with tagged arrays back into the value, in place.
 * A `shared` decoder freezes each part, or returns a `Copier` for it when it is or holds something mutable.
 */
export class Decoder {
  private readonly unshared: Decoder;

  constructor(
    private readonly classes: ClassRegistry,
    private readonly shared: boolean,
  ) {
    this.unshared = shared ? new Decoder(classes, false) : this;
  }

  fromJson(json: unknown): unknown {
    if (typeof json !== 'object' || json === null) return json;
    if (!Array.isArray(json)) return this.fields(json as Fields, undefined);
    return looksTagged(json) ? this.tagged(json) : this.array(json);
  }

  private tagged(json: unknown[]): unknown {
    const [tag, payload] = json;
    check(json.length === (tag === Tag.undefined ? 1 : tag === Tag.instance || tag === Tag.custom ? 3 : 2));
    switch (tag) {
      case Tag.date: {
        check(payload === null || typeof payload === 'number');
        const date = new Date(payload ?? NaN);
        return this.shared ? freezeDate(date) : date;
      }
      case Tag.undefined:
        return undefined;
      case Tag.number:
        check(SPECIAL_NUMBERS.includes(payload));
        return Number(payload);
      case Tag.bigint:
        check(typeof payload === 'string' && HEXADECIMAL.test(payload));
        return payload.startsWith('-') ? -BigInt(`0x${payload.slice(1)}`) : BigInt(`0x${payload}`);
      case Tag.array:
        return this.array(asArray(payload));
      case Tag.bare:
        return this.fields(asFields(payload), null);
      case Tag.instance:
        return this.fields(asFields(json[2]), this.classNamed(payload, false).prototype);
      case Tag.custom:
        return this.custom(this.classNamed(payload, true), json[2]);
      case Tag.set:
        return this.collection(asArray(payload), (members) => new Set(members), freezeSet);
      case Tag.map:
        return this.collection(asArray(payload).flatMap(asPair), toMap, freezeMap);
      case Tag.buffer:
        return this.binary(payload, (bytes) => Buffer.from(bytes));
      case Tag.bytes:
        return this.binary(payload, (bytes) => new Uint8Array(bytes));
      default:
        throw malformed();
    }
  }

  /** An undefined `prototype` leaves the object plain. */
  private fields(fields: Fields, prototype: object | null | undefined): unknown {
    let copied: string[] | undefined;
    for (const name of Object.keys(fields)) {
      const field = fields[name];
      if (typeof field !== 'object' || field === null) continue;
      if ((fields[name] = this.fromJson(field)) instanceof Copier) (copied ??= []).push(name);
    }
    if (copied) return fieldsCopier(fields, copied, prototype);
    // The prototype comes last, so that neither a constructor nor a setter runs.
    if (prototype !== undefined) Object.setPrototypeOf(fields, prototype);
    return this.shared ? Object.freeze(fields) : fields;
  }

  private array(items: unknown[]): unknown {
    if (this.decodeItems(items)) return new Copier(() => items.map(take));
    return this.shared ? Object.freeze(items) : items;
  }

  private collection<T>(items: unknown[], build: (items: unknown[]) => T, freeze: (built: T) => T): unknown {
    if (this.decodeItems(items)) return new Copier(() => build(items.map(take)));
    return this.shared ? freeze(build(items)) : build(items);
  }

  /** Returns whether any item became a `Copier`. */
  private decodeItems(items: unknown[]): boolean {
    let copied = false;
    for (let index = 0; index < items.length; index++) {
      if ((items[index] = this.fromJson(items[index])) instanceof Copier) copied = true;
    }
    return copied;
  }

  private binary(base64: unknown, copy: (bytes: Buffer) => Uint8Array): unknown {
    check(typeof base64 === 'string');
    const bytes = Buffer.from(base64, 'base64');
    // Node skips characters that are not base64, which leaves fewer bytes than the text promised.
    check(base64.length % 4 === 0 && bytes.length === Buffer.byteLength(base64, 'base64'));
    if (!this.shared) return copy(bytes);
    // A small Buffer is a view of a pooled slab, all of which a long-lived entry would keep alive.
    const kept = Buffer.alloc(bytes.length, bytes);
    return new Copier(() => copy(kept));
  }

  private custom(known: KnownClass, json: unknown): unknown {
    const decode = (payload: unknown): unknown => known.codec?.decode(this.unshared.fromJson(payload));
    if (!this.shared) return decode(json);
    // `decode` may keep or change what it is given, so each call gets its own.
    const text = typeof json === 'object' ? JSON.stringify(json) : undefined;
    const copier = new Copier(text === undefined ? () => decode(json) : () => decode(JSON.parse(text)));
    // A payload that `decode` rejects has to be a miss now, not an error on some later hit.
    copier.take();
    return copier;
  }

  private classNamed(name: unknown, custom: boolean): KnownClass {
    const known = this.classes.byName.get(name);
    if (known && (known.codec !== undefined) === custom) return known;
    throw new CacheValueError(
      `The stored value holds an instance of ${JSON.stringify(name).slice(0, 80)}, ` +
        'which the `classes` of this cache do not list in that form.',
    );
  }
}

function fieldsCopier(fields: Fields, copied: readonly string[], prototype: object | null | undefined): Copier {
  return new Copier(() => {
    const copy = { ...fields };
    for (const name of copied) copy[name] = take(copy[name]);
    return prototype === undefined ? copy : Object.setPrototypeOf(copy, prototype);
  });
}

function take(part: unknown): unknown {
  return part instanceof Copier ? part.take() : part;
}

function toMap(keysAndValues: unknown[]): Map<unknown, unknown> {
  const map = new Map<unknown, unknown>();
  for (let index = 0; index < keysAndValues.length; index += 2) map.set(keysAndValues[index], keysAndValues[index + 1]);
  return map;
}

function asArray(json: unknown): unknown[] {
  check(Array.isArray(json));
  return json;
}

function asPair(json: unknown): unknown[] {
  check(Array.isArray(json) && json.length === 2);
  return json;
}

function asFields(json: unknown): Fields {
  check(typeof json === 'object' && json !== null && !Array.isArray(json));
  return json as Fields;
}

function check(condition: boolean): asserts condition {
  if (!condition) throw malformed();
}

export function malformed(options?: ErrorOptions): CacheValueError {
  return new CacheValueError('The stored value cannot be decoded.', options);
}
