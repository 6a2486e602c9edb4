import { extendsBuiltIn } from '../prototypes.js';
import type { Adapter } from './adapter.js';
import { defineProperties, type OwnProperties, propertiesOf } from './own-properties.js';

/** An error's `message`, `stack` and `cause` are properties of its own, but not enumerable ones. */
export function errorAdapter(type: Function): Adapter<Error, OwnProperties> | undefined {
  const prototype = type.prototype as object;
  if (!extendsBuiltIn(prototype, 'Error')) return undefined;
  return {
    seesAllState: false,
    encode: (error) => propertiesOf(error, Object.getOwnPropertyNames(error)),
    decode(properties) {
      const error = new Error();
      delete error.stack;
      return Object.setPrototypeOf(defineProperties(error, properties), prototype) as Error;
    },
  };
}
