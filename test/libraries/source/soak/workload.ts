import { now } from '../../databases/soak/journal.js';

const [SHELVES, ITEMS_PER_SHELF, SHIFT] = [40, 5, 500];
const ITEMS = SHELVES * ITEMS_PER_SHELF;

/** What a transaction that will roll back writes. Every other write adds one to a row's version. */
export const DOOMED = -1;
/** In a journal, a write that failed. */
export const FAILED = 4;
/** In a journal, how many more hits the audit has checked, and a mismatch that it has reported. */
export const [AUDITED, MISMATCH] = [5, 6];

export const SCHEMA = `
CREATE TABLE shelves (id int PRIMARY KEY, name text UNIQUE);
CREATE TABLE items (id int PRIMARY KEY, shelf_id int NOT NULL REFERENCES shelves, code text UNIQUE, version int NOT NULL);
CREATE TABLE labels (id int PRIMARY KEY, item_id int NOT NULL REFERENCES items);
CREATE VIEW stock AS SELECT id, version FROM items;
INSERT INTO shelves SELECT n, n FROM generate_series(0, ${SHELVES - 1}) n;
INSERT INTO items SELECT n, n / ${ITEMS_PER_SHELF}, n, 0 FROM generate_series(0, ${ITEMS - 1}) n;
INSERT INTO labels SELECT id, id FROM items;`;

export const WRITE = 'UPDATE items SET version = version + 1 WHERE id = $1 RETURNING id, version';

/** Each gives the version of the item, among others. */
export const READS: ((id: number) => [string, unknown[]])[] = [
  (id) => ['SELECT id, version FROM items WHERE id = $1', [id]],
  (id) => ['SELECT id, version FROM items WHERE code = $1', [`${id}`]],
  (id) => ['SELECT id, version FROM items WHERE shelf_id = $1', [Math.floor(id / ITEMS_PER_SHELF)]],
  (id) => [
    'SELECT l.item_id, i.id, i.version FROM labels l LEFT JOIN items i ON i.id = l.item_id WHERE l.id = $1',
    [id],
  ],
  (id) => ['SELECT id, version FROM stock WHERE id = $1', [id]],
];

/** In turn. Some change rows where no trigger sees it. */
export const MIGRATIONS = [
  'ALTER TABLE items ADD tag int; CREATE INDEX ON items (tag)',
  'ALTER TABLE items RENAME tag TO badge',
  `ALTER TABLE items DISABLE TRIGGER USER; UPDATE items SET version = version + 1; ALTER TABLE items ENABLE TRIGGER USER`,
  'ALTER TABLE items ALTER badge TYPE text',
  'ALTER TABLE items DROP badge',
];

/** The seed decides each choice, but not how the processes interleave. */
export function choices(seed: number) {
  let state = seed;
  const below = (limit: number) =>
    Math.floor(((state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0) / 2 ** 32) * limit);
  return {
    below,
    anyItem: () => below(ITEMS),
    /** One shelf is written at a time and then rests, so that no later write hides an invalidation that was lost. */
    activeItem: () => (Math.floor(now() / SHIFT) % SHELVES) * ITEMS_PER_SHELF + below(ITEMS_PER_SHELF),
  };
}
