/** How to store the instances of one class of some library. The library is told by its shape, and never imported. */
export interface Adapter<Instance = unknown, Payload = unknown> {
  /** Returns any value that the cache can store, or throws a `Refusal`. */
  encode(instance: Instance): Payload;
  decode(payload: Payload): Instance;
  /** The properties that the app has added and `encode` leaves out. They are stored beside the payload. */
  addedTo?(instance: Instance): string[];
  /** Whether `encode` gets at whatever the class keeps outside its properties. */
  readonly seesAllState: boolean;
  /** What tells this class from others that have the same code, such as a model's database. */
  readonly traits?: unknown;
  /** The class to rebuild instances as, where this one is a passing variant of it. */
  readonly base?: Function;
}

/** Gives `undefined` for a class that is not of its library. */
export type AdapterFactory = (type: Function) => Adapter | undefined;
