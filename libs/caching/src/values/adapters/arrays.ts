import { types } from 'node:util';
import { MAX_VALUE_BYTES } from '../format.js';
import { extendsBuiltIn } from '../prototypes.js';
import { hiddenState, tooLarge } from '../refusal.js';
import type { Adapter } from './adapter.js';
import { defineProperties, type OwnProperties, propertiesOf } from './own-properties.js';

/** A page of rows that extends `Array`. Drivers often make its other properties non-enumerable. */
export function arrayAdapter(type: Function): Adapter<unknown[], [unknown[], OwnProperties]> | undefined {
  const prototype = type.prototype as object;
  if (!extendsBuiltIn(prototype, 'Array')) return undefined;
  return {
    seesAllState: false,
    encode(page) {
      if (types.isProxy(page) || !Array.isArray(page)) throw hiddenState(page, 'it only stands for an array');
      if (page.length > MAX_VALUE_BYTES / 2) throw tooLarge();
      // An array lists its indices, then `length`, then the rest. Its own methods may be overridden.
      const names = Object.getOwnPropertyNames(page);
      const items = Array.from({ length: page.length }, (_, index) => page[index]);
      return [items, propertiesOf(page, names.slice(names.indexOf('length') + 1))];
    },
    decode: ([items, properties]) => Object.setPrototypeOf(defineProperties(items, properties), prototype) as unknown[],
  };
}
