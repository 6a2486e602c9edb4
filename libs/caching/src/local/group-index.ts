/** Finds the members that were filed under a name. A name with one member, the usual case, costs no set. */
export class GroupIndex<Member extends object> {
  private readonly groups: Map<string, Member | Set<Member>> = new Map();

  get isEmpty(): boolean {
    return this.groups.size === 0;
  }

  names(): string[] {
    return [...this.groups.keys()];
  }

  add(name: string, member: Member): void {
    const group = this.groups.get(name);
    if (group instanceof Set) group.add(member);
    else this.groups.set(name, group && group !== member ? new Set([group, member]) : member);
  }

  delete(name: string, member: Member): void {
    const group = this.groups.get(name);
    if (group === member || (group instanceof Set && group.delete(member) && group.size === 0))
      this.groups.delete(name);
  }

  /** Removes a name's members from under it, and returns them. */
  take(name: string): Iterable<Member> {
    const group = this.groups.get(name);
    if (!group) return [];
    this.groups.delete(name);
    return group instanceof Set ? group : [group];
  }
}
