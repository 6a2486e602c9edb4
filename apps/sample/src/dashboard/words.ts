const LIST = new Intl.ListFormat('en-GB');

/** "A, B and C". */
export function listed(names: readonly string[]): string {
  return LIST.format(names);
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** Rounded up, since it is given as a limit. */
export function timeSpan(milliseconds: number): string {
  const seconds = Math.ceil(milliseconds / 1000);
  return seconds < 60 ? `${seconds}\u00a0s` : counted(Math.ceil(seconds / 60), 'minute');
}
