/** What the store needs of an entry. The links are fields of the entry, so that a hit touches one object. */
export class LocalEntry {
  /** Recent uses, up to `MAX_USES`. */
  uses: number = 0;
  /** Whether the entry has proved itself, and waits in the main queue. */
  established: boolean = false;
  older: LocalEntry | undefined = undefined;
  newer: LocalEntry | undefined = undefined;
  /** The place in the expiry heap, or -1. */
  expiryIndex: number = -1;

  constructor(
    readonly key: string,
    readonly bytes: number,
    /** Epoch milliseconds, or `Infinity`. */
    readonly keepUntil: number,
  ) {}
}

export const MAX_USES = 3;
