import { types } from 'node:util';
import type { Adapter } from './adapters/index.js';
import { hasOnlyItems, namesBeyondIndices } from './adapters/own-properties.js';
import { builtInFor } from './built-ins.js';
import type { ListedClass, ListedClasses } from './classes.js';
import { type Fields, looksTagged, MAX_DEPTH, MAX_VALUE_BYTES, Tag } from './format.js';
import { findLostProperty, findUnseenPart, isState } from './hidden-state.js';
import { learnedClasses } from './learned-classes.js';
import { classNameOf, classOf, isEmpty, isRoot } from './prototypes.js';
import { hiddenState, Refusal, tooLarge, unlisted } from './refusal.js';

const UNDEFINED = [Tag.undefined];
const UNDEFINED_BYTES = JSON.stringify(UNDEFINED).length;

export type PayloadSource = Pick<Adapter, 'encode' | 'addedTo'>;

/**
 * One walk that checks a value and turns it into what `JSON.stringify` writes faithfully.
 * It copies only on the way to something that needs a tag: plain data comes back as the same object.
 * A subclass decides what becomes of an object that appears twice.
 */
export abstract class Encoder {
  /** Whether the result holds a tagged array. */
  tagged: boolean = false;
  /** A lower bound on the text's size so far, which ends the walk of an oversized value early. */
  protected bytes: number = 0;

  constructor(
    private readonly classes: ListedClasses,
    private readonly learns: boolean,
  ) {}

  encode(value: unknown): unknown {
    return this.toJson(value, 0);
  }

  protected abstract part(value: object, depth: number): unknown;

  protected toJson(value: unknown, depth: number): unknown {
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

  protected count(bytes: number): void {
    this.bytes += bytes;
    if (this.bytes > MAX_VALUE_BYTES) throw tooLarge();
  }

  protected tag(tag: string, ...payload: unknown[]): unknown[] {
    this.tagged = true;
    this.count(tag.length + 4);
    return [tag, ...payload];
  }

  protected object(value: object, depth: number): unknown {
    if (depth > MAX_DEPTH) throw new Refusal(`it is nested more than ${MAX_DEPTH} levels deep. Flatten it`);
    const prototype = Object.getPrototypeOf(value) as object | null;
    if (prototype === Object.prototype) return this.fields(value, value as Fields, depth);
    if (prototype === Array.prototype) return this.array(value as unknown[], depth);
    if (prototype === null) return this.tag(Tag.bare, this.fields(value, value as Fields, depth));
    if (prototype === Date.prototype) return this.date(value as Date, depth);
    const listed = this.classes.byPrototype.get(prototype);
    return listed ? this.listed(value, listed, depth) : this.unlisted(value, prototype, depth);
  }

  /** `source` is `holder` itself, or a plain copy of its properties. */
  protected fields(holder: object, source: Fields, depth: number): Fields {
    refuseHiddenParts(source);
    this.count(1);
    source = this.arrange(source);
    let json = source;
    let name = '';
    try {
      // One call for all values is faster than a look-up for each name.
      const [names, values] = [Object.keys(source), Object.values(source)];
      for (let index = 0; index < names.length; index++) {
        name = names[index] as string;
        this.bytes += name.length + 4;
        const field = values[index];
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

  protected arrange(fields: Fields): Fields {
    return fields;
  }

  protected collect<Item>(items: Iterable<Item>, label: string, encode: (item: Item) => unknown): unknown[] {
    const json: unknown[] = [];
    try {
      for (const item of items) {
        this.count(1);
        json.push(encode(item));
      }
    } catch (error) {
      throw Refusal.from(error).under(items, { text: `.${label}()[${json.length}]` });
    }
    return json;
  }

  protected listed(instance: object, { name, codec, adapter }: ListedClass, depth: number): unknown[] {
    if (codec) return this.converted(Tag.custom, name, instance, codec, depth);
    if (adapter) return this.converted(Tag.adapted, name, instance, adapter, depth);
    const fields: Fields = { ...instance };
    const lost = findLostProperty(instance, fields);
    if (lost) throw hiddenState(instance, lost);
    this.count(name.length);
    return this.tag(Tag.instance, name, this.fields(instance, fields, depth));
  }

  protected payload(instance: object, source: PayloadSource, depth: number): unknown {
    return this.toJson(source.encode(instance), depth);
  }

  private unlisted(value: object, prototype: object, depth: number): unknown {
    if (prototype === Buffer.prototype) return this.binary(Tag.buffer, value as Buffer);
    if (isRoot(prototype)) return this.fields(value, value as Fields, depth);
    if (isEmpty(prototype)) return this.tag(Tag.bare, this.fields(value, value as Fields, depth));
    const type = classOf(value, prototype);
    if (!type) throw new Refusal('it has a prototype that belongs to no class. Copy it into plain data');
    const { name } = type;
    if (name === 'Array' && Array.isArray(value)) return this.array(value, depth);
    if (name === 'Date' && types.isDate(value)) return this.date(value, depth);
    if (name === 'Uint8Array' && types.isUint8Array(value)) return this.binary(Tag.bytes, value);
    if (name === 'Set' && types.isSet(value))
      return this.withAdded(this.tag(Tag.set, this.members(value, depth)), value, depth);
    if (name === 'Map' && types.isMap(value))
      return this.withAdded(this.tag(Tag.map, this.pairs(value, depth)), value, depth);
    if (name === 'Promise') throw new Refusal('it is a Promise. Await it first');
    const builtIn = builtInFor(type, value);
    return builtIn ? this.converted(Tag.builtIn, name, value, builtIn, depth) : this.learned(value, type, depth);
  }

  private learned(instance: object, type: Function, depth: number): unknown[] {
    const learned = learnedClasses.learn(type, instance);
    learned.users.add(this.classes);
    if (!this.learns) throw unlisted(instance);
    if (learned.adapter) return this.converted(Tag.learned, learned.id, instance, learned.adapter, depth);
    const fields: Fields = { ...instance };
    const unseen = findUnseenPart(instance, fields);
    if (unseen) throw hiddenState(instance, unseen);
    learned.noteProperties(fields);
    this.count(learned.id.length);
    return this.tag(Tag.learned, learned.id, this.fields(instance, fields, depth));
  }

  private converted(tag: string, name: string, instance: object, source: PayloadSource, depth: number): unknown[] {
    this.count(name.length);
    try {
      const json = this.tag(tag, name, this.payload(instance, source, depth));
      return source.addedTo ? this.withAdded(json, instance, depth, source.addedTo(instance)) : json;
    } catch (error) {
      throw Refusal.from(error).under(instance, { text: `<${classNameOf(instance)}>` });
    }
  }

  private array(items: unknown[], depth: number): unknown[] {
    refuseToJson(items);
    this.count(items.length + 1);
    let json = items;
    let index = 0;
    let mayHaveHoles = false;
    try {
      for (; index < items.length; index++) {
        const item = items[index];
        mayHaveHoles ||= item === undefined;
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
    if (looksTagged(items)) json = this.tag(Tag.array, json);
    return !mayHaveHoles && hasOnlyItems(items) ? json : this.withAdded(json, items, depth, namesBeyondIndices(items));
  }

  private date(date: Date, depth: number): unknown[] {
    const time = date.getTime();
    return this.withAdded(this.tag(Tag.date, Number.isNaN(time) ? null : time), date, depth);
  }

  private withAdded(json: unknown[], holder: object, depth: number, names: string[] = Object.keys(holder)): unknown[] {
    if (names.length === 0) return json;
    const added = Object.fromEntries(names.map((name) => [name, (holder as Fields)[name]]));
    return this.tag(Tag.with, json, this.fields(holder, added, depth));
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
}

function refuseHiddenParts(fields: object): void {
  refuseToJson(fields);
  for (const symbol of Object.getOwnPropertySymbols(fields)) {
    if (isState(symbol) && Object.prototype.propertyIsEnumerable.call(fields, symbol)) {
      throw new Refusal(`it has a property named by ${String(symbol)}. Leave it out, or name it with a string`);
    }
  }
}

function refuseToJson(value: object): void {
  if (typeof (value as Fields).toJSON === 'function') {
    throw new Refusal('it has a toJSON function, and would come back as something else. Cache what toJSON returns');
  }
}
