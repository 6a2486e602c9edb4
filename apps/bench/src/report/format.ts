export const figure = (value: number): string =>
  value.toLocaleString('en', { maximumSignificantDigits: 3, useGrouping: true });

export const percent = (share: number): string => `${(100 * share).toFixed(1)}%`;

export function rate(perSecond: number): string {
  if (perSecond >= 1e6) return `${figure(perSecond / 1e6)} M/s`;
  return perSecond >= 1e3 ? `${figure(perSecond / 1e3)} k/s` : `${figure(perSecond)}/s`;
}

/** A Markdown section with one table. The first column is text and the rest are figures. */
export function section(title: string, header: readonly string[], rows: (string | undefined)[][], note = ''): string {
  const cells = [header, ...rows].map((row) => row.map((cell) => cell?.replaceAll('|', '\\|') ?? ''));
  const widths = header.map((_, column) => Math.max(3, ...cells.map((row) => row[column]!.length)));
  const rule = widths.map((width, column) => (column === 0 ? '-'.repeat(width) : `${'-'.repeat(width - 1)}:`));
  const pad = (cell: string, column: number): string =>
    column === 0 ? cell.padEnd(widths[0]!) : cell.padStart(widths[column]!);
  const lines = cells.toSpliced(1, 0, rule).map((row) => `| ${row.map(pad).join(' | ')} |`);
  return [`## ${title}`, lines.join('\n'), note].filter(Boolean).join('\n\n');
}
