import { ASYNC_CONTEXT } from './async-context.js';
import { AUDIT } from './audit.js';
import { COHERENCE } from './coherence.js';
import { CONDITIONS } from './conditions.js';
import { EDGES } from './edges.js';
import { INTERFACES } from './interfaces.js';
import { REAL_VALUES } from './real-values.js';
import { MAIN_TABLE } from './main-table.js';
import { PEEK_AND_COMPRESS } from './peek-and-compress.js';
import type { Scenario } from './scenario.js';

export { MAIN_TABLE };
export const OTHER_TABLE: readonly Scenario[] = [
  ...INTERFACES,
  ...REAL_VALUES,
  ...COHERENCE,
  ...PEEK_AND_COMPRESS,
  ...AUDIT,
  ...ASYNC_CONTEXT,
  ...EDGES,
  ...CONDITIONS,
];
export const SCENARIOS: readonly Scenario[] = [...MAIN_TABLE, ...OTHER_TABLE];
