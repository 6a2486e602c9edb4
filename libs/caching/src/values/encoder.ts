import { types } from 'node:util';
import type { ClassRegistry, KnownClass } from './classes.js';
import { type Fields, looksTagged, MAX_DEPTH, MAX_VALUE_BYTES, Tag } from './format.js';
import { Refusal, tooLarge, unknownClass } from './refusal.js';

const UNDEFINED = [Tag.undefined];
const UNDEFINED_BYTES = JSON.stringify(UNDEFINED).length;

/** Past this size, parts of at least `NOTABLE_PART_BYTES` are walked once however often they are referred to. */
const LARGE_VALUE_BYTES = 256 * 1024;
const NOTABLE_PART_BYTES = 4096;

interface WalkedPart {
  readonly json: unknown;
  readonly bytes: number;
  readonly depth: number;
}

/**
 * One walk that checks a value and turns it into what `JSON.stringify` writes faithfully.
 * It copies only on the way to something that needs a tag: plain data comes back as the same object.
 */
export class Encoder {
  /** Whether the result holds a tagged array. */
  tagged: boolean = false;
  /** A lower bound on the text's size so far, which ends the walk of an oversized value early. */
  private bytes: number = 0;
  private walked: Map<object, WalkedPart> | undefined = undefined;

  constructor(
    private readonly classes: ClassRegistry,
    private readonly canonical: boolean,
  ) {}

  toJson(value: unknown, depth: number): unknown {
    if (typeof value === 'string') {
      this.count(value.length + 2);
      return value;
    }
    if (typeof value === 'number') {
      this.bytes += 1;
      if (Object.is(value, -0)) return this.tag(Tag.number, '-0');
      return Number.isFinite(value) ? value : this.tag(Tag.number, String(value));
    }
    if (typeof value === 'boolean' || value === null) {
      this.bytes += 4;
      return value;
    }
    if (typeof value === 'object') return this.part(value, depth + 1);
    if (typeof value === 'bigint') {
      // Hexadecimal converts in linear time, which decimal does not.
      const digits = value.toString(16);
      this.count(digits.length);
      return this.tag(Tag.bigint, digits);
    }
    if (value !== undefined) throw new Refusal(`it is a ${typeof value}. Leave it out`);
    this.tagged = true;
    this.count(UNDEFINED_BYTES);
    return UNDEFINED;
  }

  private count(bytes: number): void {
    this.bytes += bytes;
    if (this.bytes > MAX_VALUE_BYTES) throw tooLarge();
  }

  private tag(tag: string, ...payload: unknown[]): unknown[] {
    this.tagged = true;
    this.count(tag.length + 4);
    return [tag, ...payload];
  }

  /** Shared references can make a small object graph stand for terabytes of text. This finds that out cheaply. */
  private part(value: object, depth: number): unknown {
    const walked = this.walked?.get(value);
    if (walked && depth <= walked.depth) {
      this.count(walked.bytes);
      return walked.json;
    }
    const before = this.bytes;
    const json = this.object(value, depth);
    if (this.bytes > LARGE_VALUE_BYTES && this.bytes - before >= NOTABLE_PART_BYTES) {
      (this.walked ??= new Map()).set(value, { json, bytes: this.bytes - before, depth });
    }
    return json;
  }

  private object(value: object, depth: number): unknown {
    if (depth > MAX_DEPTH) throw new Refusal(`it is nested more than ${MAX_DEPTH} levels deep. Flatten it`);
    const prototype = Object.getPrototypeOf(value) as object | null;
    if (prototype === Object.prototype) return this.fields(value, value as Fields, depth);
    if (prototype === Array.prototype) return this.array(value as unknown[], depth);
    if (prototype === null) return this.tag(Tag.bare, this.fields(value, value as Fields, depth));
    if (prototype === Date.prototype) return this.date(value as Date);
    const known = this.classes.byPrototype.get(prototype);
    return known ? this.instance(value, known, depth) : this.builtIn(value, prototype, depth);
  }

  /** Goes by name and internal type, since under jest, or from `node:vm`, built-ins come from other realms. */
  private builtIn(value: object, prototype: object, depth: number): unknown {
    if (prototype === Buffer.prototype) return this.binary(Tag.buffer, value as Buffer);
    const name: unknown = Object.hasOwn(prototype, 'constructor') && prototype.constructor?.name;
    if (name === 'Object' && Object.getPrototypeOf(prototype) === null) {
      return this.fields(value, value as Fields, depth);
    }
    if (name === 'Array' && Array.isArray(value)) return this.array(value, depth);
    if (name === 'Date' && types.isDate(value)) return this.date(value);
    if (name === 'Uint8Array' && types.isUint8Array(value)) return this.binary(Tag.bytes, value);
    if (name === 'Set' && types.isSet(value)) return this.tag(Tag.set, this.members(value, depth));
    if (name === 'Map' && types.isMap(value)) return this.tag(Tag.map, this.pairs(value, depth));
    throw unknownClass(value);
  }

  /** `source` is `holder` itself, or a plain copy of its properties. */
  private fields(holder: object, source: Fields, depth: number): Fields {
    refuseHiddenParts(source);
    this.count(1);
    if (this.canonical) source = Object.fromEntries(Object.entries(source).sort(([a], [b]) => compare(a, b)));
    let json = source;
    let name = '';
    try {
      for (name of Object.keys(source)) {
        this.bytes += name.length + 4;
        const field = source[name];
        const encoded = this.toJson(field, depth);
        if (encoded === field) continue;
        // The copy owns every name already, so assigning to `__proto__` sets a property like any other.
        if (json === source) json = { ...source };
        json[name] = encoded;
      }
    } catch (error) {
      throw Refusal.from(error).under(holder, name);
    }
    return json;
  }

  private array(items: unknown[], depth: number): unknown[] {
    refuseToJson(items);
    this.count(items.length + 1);
    let json = items;
    let index = 0;
    try {
      for (; index < items.length; index++) {
        const item = items[index];
        // Holes take no memory here and plenty in the text.
        if (item === undefined && items.length * UNDEFINED_BYTES > MAX_VALUE_BYTES && !(index in items)) {
          throw tooLarge();
        }
        const encoded = this.toJson(item, depth);
        if (encoded === item) continue;
        if (json === items) json = items.slice();
        json[index] = encoded;
      }
    } catch (error) {
      throw Refusal.from(error).under(items, index);
    }
    return looksTagged(items) ? this.tag(Tag.array, json) : json;
  }

  private date(date: Date): unknown[] {
    const time = date.getTime();
    return this.tag(Tag.date, Number.isNaN(time) ? null : time);
  }

  private binary(tag: string, bytes: Uint8Array): unknown[] {
    this.count(Math.ceil(bytes.length / 3) * 4);
    return this.tag(tag, Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString('base64'));
  }

  private members(set: Set<unknown>, depth: number): unknown[] {
    return this.collect(set, 'values', (member) => this.toJson(member, depth));
  }

  private pairs(map: Map<unknown, unknown>, depth: number): unknown[] {
    return this.collect(map, 'entries', ([key, value]) => [this.toJson(key, depth), this.toJson(value, depth)]);
  }

  private collect<Item>(items: Iterable<Item>, label: string, encode: (item: Item) => unknown): unknown[] {
    const json: unknown[] = [];
    try {
      for (const item of items) {
        this.count(1);
        json.push(encode(item));
      }
    } catch (error) {
      throw Refusal.from(error).under(items, { text: `.${label}()[${json.length}]` });
    }
    if (!this.canonical) return json;
    return json
      .map((item) => ({ item, text: JSON.stringify(item) }))
      .sort((a, b) => compare(a.text, b.text))
      .map(({ item }) => item);
  }

  private instance(instance: object, { name, codec }: KnownClass, depth: number): unknown[] {
    this.count(name.length);
    if (codec) {
      try {
        return this.tag(Tag.custom, name, this.toJson(codec.encode(instance), depth));
      } catch (error) {
        throw Refusal.from(error).under(instance, { text: `<${name}.encode>` });
      }
    }
    const fields: Fields = { ...instance };
    const lost = Reflect.ownKeys(instance).find(
      (key) => typeof key === 'symbol' || !Object.hasOwn(fields, key) || typeof fields[key] === 'function',
    );
    if (lost !== undefined) {
      throw new Refusal(
        `this ${name} has the property ${String(lost)}, which is a function, a symbol or not enumerable. ` +
          `List the class as { type: ${name}, encode, decode }`,
      );
    }
    return this.tag(Tag.instance, name, this.fields(instance, fields, depth));
  }
}

function refuseHiddenParts(fields: object): void {
  refuseToJson(fields);
  for (const symbol of Object.getOwnPropertySymbols(fields)) {
    if (Object.prototype.propertyIsEnumerable.call(fields, symbol)) {
      throw new Refusal(`it has a property named by ${String(symbol)}. Leave it out, or name it with a string`);
    }
  }
}

function refuseToJson(value: object): void {
  if (typeof (value as Fields).toJSON === 'function') {
    throw new Refusal('it has a toJSON function, and would come back as something else. Cache what toJSON returns');
  }
}

function compare(a: string, b: string): number {
  return a < b ? -1 : Number(a > b);
}
