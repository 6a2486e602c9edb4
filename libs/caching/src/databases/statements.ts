const BEGIN = /^\s*(?:begin|start\s+transaction)\b/i;
const ENDING = /^(commit|end|rollback|abort)(?:\s+(?:work|tran|transaction))?(?:\s+and\s+no\s+chain)?$/i;

/** Whether the text leaves a transaction open. A block from BEGIN to END or COMMIT does not. */
export function opensTransaction(sql: unknown): boolean {
  return typeof sql === 'string' && BEGIN.test(sql) && endingOf(sql) === undefined;
}

/** How the last statement of the text ends a transaction, if it does. */
export function endingOf(sql: string): 'commit' | 'rollback' | undefined {
  const statements = sql.trimEnd().replace(/;$/, '');
  const word = ENDING.exec(statements.slice(statements.lastIndexOf(';') + 1).trim())?.[1]?.toLowerCase();
  return word === undefined ? undefined : word === 'commit' || word === 'end' ? 'commit' : 'rollback';
}
