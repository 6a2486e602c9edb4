import { types } from 'node:util';
import type { Fields } from '../format.js';
import { refuseNonEnumerable } from '../hidden-state.js';
import { isRoot } from '../prototypes.js';
import { Refusal } from '../refusal.js';
import type { Adapter } from './adapter.js';
import { namesBeyond } from './own-properties.js';

/** What starts with `_` may be the app's too. It stays out of Redis, since virtuals keep plain passwords there. */
const addedTo = namesBeyond(/^[$_]|^\d+$/);

interface Document {
  readonly $__: { selected?: Fields };
  _doc: Fields;
  readonly $isSubdocument?: boolean;
  readonly isNew: boolean;
  $locals: Fields;
  $$populatedVirtuals?: Fields;
  isModified(): boolean;
  $init(data: Fields, options: Fields): Document;
}

interface Model {
  new (data: undefined, selected: Fields | undefined, options: Fields): Document;
  readonly modelName: string;
  readonly db: { readonly name?: string };
  readonly collection: { readonly name: string };
  readonly schema: { readonly paths: Fields };
}

interface Payload {
  readonly data: Fields;
  /** The query's projection, without which the fields that it left out would get their defaults. */
  readonly selected: Fields | undefined;
  readonly virtuals: Fields | undefined;
  readonly locals: Fields;
}

/** A document is rebuilt as a query builds it: from what the database sent, with populated documents in place. */
export function mongooseAdapter(type: Function): Adapter<Document, Payload> | undefined {
  if (!('$isMongooseModelPrototype' in type.prototype)) return undefined;
  const model = type as unknown as Model;
  return {
    seesAllState: true,
    traits: [model.db.name, model.collection.name, Object.keys(model.schema.paths)],
    addedTo,
    encode(document) {
      if (document.isNew || document.isModified()) {
        throw new Refusal(`this ${model.modelName} has changes that are not saved. Save it, or cache its toObject()`);
      }
      refuseNonEnumerable(document, isInternal);
      const { $__, _doc, $$populatedVirtuals, $locals } = document;
      const virtuals = $$populatedVirtuals && (dataOf($$populatedVirtuals) as Fields);
      return { data: dataOf(_doc) as Fields, selected: $__.selected, virtuals, locals: $locals };
    },
    decode({ data, selected, virtuals, locals }) {
      const document = new model(undefined, selected, { skipId: true, isNew: false, willInit: true });
      document.$init(data, { hydratedPopulatedDocs: true });
      // Defaults have come first, which would change the order of the document's JSON.
      document._doc = { ...data, ...document._doc };
      if (virtuals) document.$$populatedVirtuals = virtuals;
      document.$locals = locals;
      return document;
    },
  };
}

function isInternal(name: string): boolean {
  return name.startsWith('$');
}

/** Mongoose makes these parts anew, so there is nothing to put a property back on. */
function refuseAdded<Part extends object>(part: Part): Part {
  const [name] = addedTo(part);
  if (name === undefined) return part;
  throw new Refusal(`a part of it has the property ${name} outside the schema. Put that on the document`);
}

/** Takes off the wrappers that track changes: subdocuments, and Mongoose's own arrays, maps and buffers. */
function dataOf(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return Array.from(refuseAdded(value), dataOf);
  if (Buffer.isBuffer(value)) return Buffer.from(value);
  if ((value as Document).$isSubdocument) {
    refuseNonEnumerable(refuseAdded(value), isInternal);
    return dataOf({ ...(value as Document)._doc, ...(value as Document).$$populatedVirtuals });
  }
  const prototype = Object.getPrototypeOf(value) as object | null;
  if (prototype !== null && !isRoot(prototype) && !types.isMap(value)) return value;
  const entries = types.isMap(value) ? [...refuseAdded(value)] : Object.entries(value);
  return Object.fromEntries(entries.map(([name, field]) => [name, dataOf(field)]));
}
