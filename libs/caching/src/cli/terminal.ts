/** What the command has of the world around it. */
export interface Terminal {
  readonly environment: Readonly<Record<string, string | undefined>>;
  out(line: string): unknown;
  error(line: string): unknown;
  /** Waits until the reader has taken the output so far. `false` if it has gone. */
  flush(): Promise<boolean>;
  /** From now on the user's Ctrl-C aborts this signal, and no longer ends the process. */
  interruption(): AbortSignal;
}

/** Control characters, and those that reorder or break lines. */
const UNPRINTABLE = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** Stored text must not steer the terminal. The escapes are those of JSON, so a line of JSON keeps its meaning. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** Writes each result in the form that the user chose. */
export class Printer {
  constructor(
    readonly terminal: Terminal,
    private readonly json: boolean,
  ) {}

  result(data: unknown, lines: readonly string[]): void {
    for (const line of this.json ? [JSON.stringify(data)] : lines) this.terminal.out(printable(line));
  }

  /** For text that a program will run, in which an escape would change the meaning. */
  verbatim(name: string, text: string): void {
    if (this.json) this.result({ [name]: text }, []);
    else this.terminal.out(text);
  }

  /** For the person at the terminal, and never part of the result. */
  note(message: string): void {
    for (const line of message.split('\n')) this.terminal.error(printable(line));
  }

  failure(message: string): void {
    this.result({ error: message }, []);
    this.note(message);
  }
}

export function table(rows: readonly (readonly string[])[]): string[] {
  const widthOf = (column: number): number =>
    rows.reduce((width, row) => Math.max(width, column < row.length - 1 ? (row[column] as string).length : 0), 0);
  const widths = rows[0]?.map((_, column) => widthOf(column)) ?? [];
  return rows.map((row) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join('  '));
}
