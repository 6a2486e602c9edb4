const BEGIN = /^\s*(?:begin|start\s+transaction)\b/i;
const ENDING = /^(commit|end|rollback|abort)(?:\s+(?:work|tran|transaction))?(?:\s+and\s+no\s+chain)?$/i;

/** Whether the text leaves a transaction open. A block from BEGIN to END or COMMIT does not. */
export function opensTransaction(sql: unknown): boolean {
  return typeof sql === 'string' && BEGIN.test(sql) && !ENDING.test(statementsOf(sql).at(-1)!);
}

/** How the last statement of the text ends a transaction, if it does. */
export function endingOf(sql: string): 'commit' | 'rollback' | undefined {
  const statements = statementsOf(sql);
  const word = ENDING.exec(statements.at(-1)!)?.[1]?.toLowerCase();
  if (word === 'rollback' || word === 'abort') return 'rollback';
  // After other statements, END may close the body of a function.
  return word === 'commit' || (word === 'end' && statements.length === 1) ? 'commit' : undefined;
}

function statementsOf(sql: string): string[] {
  return sql
    .trimEnd()
    .replace(/;$/, '')
    .split(';')
    .map((statement) => statement.trim());
}
