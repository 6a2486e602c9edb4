import type { Copy, Filing } from './copy.js';

/** Taking one member out of a large `Set` costs a cache miss. Here it is only counted, and many go at once. */
class Group {
  gone: number = 0;

  constructor(public filings: Filing[]) {}
}

/** Finds the copies that were filed under a tag or a source. A name with one copy, the usual case, costs no list. */
export class CopyIndex {
  private readonly groups: Map<string, Filing | Group> = new Map();

  get isEmpty(): boolean {
    return this.groups.size === 0;
  }

  names(): string[] {
    return [...this.groups.keys()];
  }

  add(names: readonly string[], filing: Filing): void {
    for (const name of names) {
      const group = this.groups.get(name);
      if (group instanceof Group) group.filings.push(filing);
      else this.groups.set(name, group ? new Group([group, filing]) : filing);
    }
  }

  /** For a filing that has let go of its copy. */
  release(names: readonly string[]): void {
    for (const name of names) {
      const group = this.groups.get(name);
      if (group instanceof Group) {
        if (2 * ++group.gone <= group.filings.length) continue;
        [group.filings, group.gone] = [group.filings.filter(({ copy }) => copy), 0];
      }
      if (group instanceof Group ? group.filings.length === 0 : !group?.copy) this.groups.delete(name);
    }
  }

  /** Removes a name's copies from under it, and returns them. */
  take(name: string): Copy[] {
    const group = this.groups.get(name);
    if (!group) return [];
    this.groups.delete(name);
    // `flatMap` takes several times as long, and a name may have a million.
    const copies = (group instanceof Group ? group.filings : [group]).map(({ copy }) => copy);
    return (copies.includes(undefined) ? copies.filter(Boolean) : copies) as Copy[];
  }
}
