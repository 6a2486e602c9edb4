import type { Catalogue } from '../catalogue/catalogue.js';
import type { Result } from '../queries/plans.js';

/** What a statement may have changed. */
export type Effect = 'nothing' | 'rows' | 'schema';

const CONTROL =
  /^(BEGIN|START|COMMIT|ROLLBACK|SAVEPOINT|RELEASE|SET|RESET|LOCK|DISCARD|DEALLOCATE|(UN)?LISTEN|NOTIFY|PREPARE)$/;
const READS = /^(SELECT|SHOW|EXPLAIN|FETCH|MOVE|DECLARE|CLOSE|ANALYZE|VACUUM)$/;
const WRITES = /^(INSERT|UPDATE|DELETE|MERGE|COPY)$/;
/** A SELECT may write through a CTE or a prepared statement. */
const WRITING_WORD = /\b(?:insert|delete|merge|execute|update(?<!\b(?:for|key)\s+update))\b/i;
const ONLY_READS =
  /^\s*(?:select|show|set|begin|start|commit|end|rollback|savepoint|release)\b(?!\s+prepared)[^;]*;?\s*$/i;
const READ: Result = { command: 'SHOW', rowCount: 0, fields: [], rows: [] };
const WORD = /([\p{L}_][\p{L}\d_$]*)/gu;
/** Every query is searched for these, and brackets are much quicker to find than words. */
const CALL = /\((?<=([\w$\u0080-\uffff]+)"?\s*\()/g;

/** It goes by the server's reply and by words, since most statements are outside loaders and need no parsing. */
export function effectOf(text: string, results: readonly Result[], catalogues: readonly Catalogue[]): Effect {
  let effect: Effect = 'nothing';
  for (const { command, rowCount, fields } of results) {
    if (command === null || (CONTROL.test(command) && !/^\s*commit\s+prepared/i.test(text))) continue;
    const isWrite = WRITES.test(command);
    // `CREATE TABLE AS` and `SELECT INTO` answer as a SELECT with no columns.
    if ((!isWrite && !READS.test(command)) || (command === 'SELECT' && fields.length === 0)) return 'schema';
    const mayHide = isWrite
      ? rowCount !== 0 || /\bwith\b/i.test(text) || catalogues.some((each) => mentions(text, each.redirectingRelations))
      : WRITING_WORD.test(text);
    if (mayHide || catalogues.some((each) => mentions(text, each.writingFunctions, CALL))) effect = 'rows';
  }
  return effect;
}

/** For a statement whose reply is not seen. */
export function guessEffect(text: string, catalogues: readonly Catalogue[]): Effect {
  return ONLY_READS.test(text) ? effectOf(text, [READ], catalogues) : 'rows';
}

export function onlyControls(results: readonly Result[]): boolean {
  return results.every(({ command }) => command === null || CONTROL.test(command));
}

/** `names` are in lower case. */
export function mentions(text: string, names: ReadonlySet<string>, pattern: RegExp = WORD): boolean {
  pattern.lastIndex = 0;
  for (let match; names.size > 0 && (match = pattern.exec(text));)
    if (names.has((match[1] as string).toLowerCase())) return true;
  return false;
}
