/** The optional parts of the batch script. A batch gets only those that its operations need. */
export const Part = {
  none: 0,
  writing: 1,
  leases: 2,
  collections: 4,
  maintenance: 8,
} as const;

/** The first item of a read's reply, where it is not a remaining lifetime. */
export const ReadStatus = { UNBOUNDED: -1, MISSING: -2, LATER: -3, LEASED: -4, DETAILED: -5 } as const;

/** How much of a hash or a set a read has returned. */
export const Shape = { WHOLE: 0, PART: 1, LARGE: 2 } as const;

/** A function of the batch script. Its arguments and reply are stated where it is written. */
export interface Operation {
  readonly name: string;
  readonly parts: number;
  /** How many items of the script's reply are its own. */
  readonly width: number;
  /** How many ordinary calls it counts as, when a batch is filled. */
  readonly weight: number;
}

function operation(name: string, parts: number, { width = 1, weight = 1 } = {}): Operation {
  return { name, parts, width, weight };
}

const { none, writing } = Part;
const leases = writing | Part.leases;
const collections = writing | Part.collections;
const maintenance = writing | Part.maintenance;
const READING = { width: 2 };
const HEAVY = { weight: 64 };

/** The operations whose script differs by the kind of cache. */
export interface EntryOperations {
  readonly read: Operation;
  readonly lease: Operation;
  readonly put: Operation;
  readonly fill: Operation;
  readonly refill: Operation;
  readonly refresh: Operation;
}

function entryOperations(kind: number): EntryOperations {
  return {
    read: operation('read', kind, READING),
    lease: operation('lease', kind | leases, READING),
    put: operation('put', kind | writing),
    fill: operation('fill', kind | leases),
    refill: operation('refill', kind | leases),
    refresh: operation('refresh', kind | writing),
  };
}

export const VALUE_OPERATIONS: EntryOperations = entryOperations(none);
export const COLLECTION_OPERATIONS: EntryOperations = entryOperations(collections);

export const Operations = {
  drop: operation('drop', writing),
  announce: operation('announce', writing),
  publish: operation('publish', writing),
  release: operation('release', leases),
  stage: operation('stage', collections),
  merge: operation('merge', collections),
  removeFields: operation('removeFields', collections),
  setMetadata: operation('setMetadata', collections),
  add: operation('add', collections),
  removeMembers: operation('removeMembers', collections),
  pop: operation('pop', collections, HEAVY),
  clear: operation('clear', maintenance),
  invalidateTag: operation('invalidateTag', maintenance, { weight: 16 }),
  emptyTrash: operation('emptyTrash', maintenance, HEAVY),
  sweep: operation('sweep', maintenance),
  beginSweep: operation('beginSweep', maintenance),
  reportSweep: operation('reportSweep', maintenance),
  upkeep: operation('upkeep', maintenance, HEAVY),
  findBookmark: operation('findBookmark', maintenance),
  moveBookmark: operation('moveBookmark', maintenance),
} as const;
