export const MAX_USES = 3;

// The low bits of `state`.
const USES = MAX_USES;
const ESTABLISHED = 4;
const STATES = 8;

/** What the store needs of an entry. The connections are fields of the entry, so that a hit touches one object. */
export class LocalEntry {
  older: LocalEntry | undefined = undefined;
  newer: LocalEntry | undefined = undefined;
  /** The place in the expiry heap, or -1. */
  expiryIndex: number = -1;
  /** `bytes`, `established` and `uses` in one field, since a million entries pay for each. */
  private state: number;

  constructor(
    readonly key: string,
    bytes: number,
    /** By the steady clock, or `Infinity`. */
    readonly keepUntil: number,
  ) {
    this.state = bytes * STATES;
  }

  get bytes(): number {
    return Math.floor(this.state / STATES);
  }

  /** Recent uses, up to `MAX_USES`. */
  get uses(): number {
    return this.state & USES;
  }

  /** Whether the entry has proved itself, and waits in the main queue. */
  get established(): boolean {
    return (this.state & ESTABLISHED) !== 0;
  }

  use(): void {
    if ((this.state & USES) !== USES) this.state++;
  }

  rank(established: boolean, uses: number): void {
    this.state += (established ? ESTABLISHED : 0) + uses - (this.state & (STATES - 1));
  }
}
