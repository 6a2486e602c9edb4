import { createHash } from 'node:crypto';
import { COLLECTIONS } from './collections.lua.js';
import { DRIVER, PRELUDE } from './driver.lua.js';
import { INVALIDATION } from './invalidation.lua.js';
import { JOIN } from './join.lua.js';
import { LEASES } from './leases.lua.js';
import { Part } from './operations.js';
import { READING } from './reading.lua.js';
import { STREAM } from './stream.lua.js';
import { UPKEEP } from './upkeep.lua.js';
import { WRITING } from './writing.lua.js';

/** Parts fields in headers and arguments. No key, tag or encoded value holds a control character. */
export const SEPARATOR: string = '\x1f';

interface Script {
  readonly source: string;
  readonly digest: string;
}

const OPTIONAL_PARTS: readonly (readonly [part: number, source: string])[] = [
  [Part.writing, STREAM + WRITING],
  [Part.leases, LEASES],
  [Part.collections, COLLECTIONS],
  [Part.maintenance, INVALIDATION + UPKEEP],
];

/**
 * Indexed by the parts that each holds. Redis builds a script's functions anew on each run, which costs more than a hit.
 * So the optional parts stand inside `extend`, and a batch of hits never builds them.
 */
const BATCH_SCRIPTS: readonly Script[] = Array.from({ length: 2 ** OPTIONAL_PARTS.length }, (_, parts) => {
  const optional = OPTIONAL_PARTS.filter(([part]) => parts & part).map(([, source]) => source);
  return script(PRELUDE, READING, 'function extend()\nextend = nil\n', ...optional, 'end\n', DRIVER);
});

export const JOIN_SCRIPT: Script = script(PRELUDE, STREAM, JOIN);

export function batchScript(parts: number): Script {
  return BATCH_SCRIPTS[parts] as Script;
}

function script(...parts: string[]): Script {
  const source = parts.join('').replace(/^\s*(--.*\n\s*)*/gm, '');
  return { source, digest: createHash('sha1').update(source).digest('hex') };
}
