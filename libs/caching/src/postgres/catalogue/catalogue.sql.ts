/** Tells this installation from a clone, and from other databases. Any role may ask, in any transaction. */
export const IDENTITY: string = `(SELECT d.oid || ':' || pg_catalog.obj_description(n.oid, 'pg_namespace')
  FROM pg_catalog.pg_database d, pg_catalog.pg_namespace n
  WHERE d.datname = pg_catalog.current_database() AND n.nspname = 'coherent_cache')`;

/** The name of the routine that stands for the casts between built-in types, which any query may use. */
export const ANY_CAST: string = 'a cast between built-in types';

const COMPILED = `SELECT oid FROM pg_language WHERE lanname IN ('c', 'internal')`;
const VERSION = `count(*) || '.' || sum(xmin::text::bigint)`;

/**
 * The version of a relation changes with each catalogue row that bears on it. `xmin` also shows a change that was taken
 * back, such as a trigger that was off for a moment. None of this takes a lock on a user's table.
 *
 * A query need not name a cast. So one that may read tables counts for all that is built on its types: arrays, domains,
 * composites, tables and functions.
 */
const VERSIONS = `
WITH RECURSIVE schemas AS (
  SELECT oid, xmin, nspname FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname NOT IN ('information_schema', 'coherent_cache')
), casts AS (
  SELECT k.castsource, k.casttarget, p.xmin, greatest(k.castsource, k.casttarget) < 16384 AS is_anywhere
  FROM pg_cast k JOIN pg_proc p ON p.oid = k.castfunc
  WHERE k.oid >= 16384 AND p.provolatile <> 'i' AND p.prolang NOT IN (${COMPILED})
), cast_users (class, id) AS (
  SELECT 'pg_type'::regclass::oid, id FROM casts, unnest(ARRAY[castsource, casttarget]) id WHERE id >= 16384
  UNION SELECT next.* FROM cast_users u, LATERAL (
    SELECT classid, objid FROM pg_depend WHERE refclassid = u.class AND refobjid = u.id
    UNION ALL SELECT refclassid, refobjid FROM pg_depend WHERE classid = u.class AND objid = u.id AND deptype = 'i'
  ) next
), parts (relation, xmin) AS (
  SELECT oid, xmin FROM pg_class
  UNION ALL SELECT attrelid, xmin FROM pg_attribute WHERE attrelid >= 16384 AND attnum > 0
  UNION ALL SELECT a.attrelid, e.xmin FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    JOIN pg_enum e ON e.enumtypid = coalesce(nullif(t.typelem, 0), nullif(t.typbasetype, 0), t.oid) WHERE a.atttypid >= 16384
  UNION ALL SELECT tgrelid, xmin FROM pg_trigger
  UNION ALL SELECT polrelid, xmin FROM pg_policy
  UNION ALL SELECT ev_class, xmin FROM pg_rewrite
  UNION ALL SELECT conrelid, xmin FROM pg_constraint
  UNION ALL SELECT indrelid, xmin FROM pg_index
  UNION ALL SELECT unnest(ARRAY[inhrelid, inhparent]), xmin FROM pg_inherits
  UNION ALL SELECT srrelid, xmin FROM pg_subscription_rel
), relations AS (
  SELECT c.oid, s.nspname, c.relname, may_cast, concat_ws('.', v.version, s.xmin, nullif(may_cast, false),
    CASE WHEN c.relrowsecurity THEN (SELECT ${VERSION} FROM pg_auth_members) END) AS version
  FROM (SELECT relation, ${VERSION} AS version FROM parts GROUP BY 1) v
  JOIN pg_class c ON c.oid = v.relation JOIN schemas s ON s.oid = c.relnamespace,
  LATERAL (SELECT c.oid IN (SELECT id FROM cast_users WHERE class = 'pg_class'::regclass)
    OR EXISTS (SELECT FROM casts WHERE is_anywhere) AS may_cast) k
  WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f', 'S')
), routines AS (
  SELECT name, ${VERSION} AS version, bool_or(may_read) AS may_read,
    bool_or(may_write) AS may_write, bool_or(takes_row) AS takes_row, bool_or(may_cast) AS may_cast
  FROM (
    SELECT p.proname AS name, p.xmin, p.provolatile = 'v' AS may_write,
      p.pronargs > 0 AND (SELECT typtype IN ('c', 'p') FROM pg_type WHERE oid = p.proargtypes[0]) AS takes_row,
      CASE WHEN p.prokind = 'a' THEN EXISTS (SELECT FROM pg_aggregate g JOIN pg_proc f ON f.oid IN (g.aggtransfn, g.aggfinalfn)
          WHERE g.aggfnoid = p.oid AND f.provolatile <> 'i' AND f.prolang NOT IN (${COMPILED}))
        WHEN p.provolatile = 's' THEN p.prolang NOT IN (${COMPILED}) OR p.proname ~ '^(crosstab|connectby)'
        ELSE p.provolatile = 'v' END AS may_read, false AS may_cast
    FROM pg_proc p JOIN schemas s ON s.oid = p.pronamespace
    UNION ALL
    SELECT o.name, p.xmin, false, false, p.provolatile <> 'i' AND p.prolang NOT IN (${COMPILED}), false
    FROM (SELECT oprname, oprcode::oid FROM pg_operator WHERE oid >= 16384
      UNION ALL SELECT t.typname, k.castfunc FROM pg_cast k JOIN pg_type t ON t.oid IN (k.castsource, k.casttarget)
      WHERE k.oid >= 16384 AND t.oid >= 16384) o (name, routine)
    JOIN pg_proc p ON p.oid = o.routine
    UNION ALL
    SELECT named.name, named.xmin, false, false, false, true FROM cast_users u JOIN (
      SELECT tableoid, oid, typname, xmin FROM pg_type UNION ALL SELECT tableoid, oid, proname, xmin FROM pg_proc
      UNION ALL SELECT tableoid, oid, oprname, xmin FROM pg_operator
    ) named (class, id, name, xmin) USING (class, id)
    UNION ALL SELECT '${ANY_CAST}', xmin, false, false, true, false FROM casts WHERE is_anywhere
  ) each GROUP BY 1
), installation AS (
  SELECT ${IDENTITY} AS identity
  FROM pg_namespace n JOIN pg_class log ON log.relnamespace = n.oid AND log.relname = 'log'
  WHERE n.nspname = 'coherent_cache' AND has_schema_privilege('public', n.oid, 'USAGE')
), fingerprint AS (
  SELECT to_hex(hashtextextended(concat_ws(' ', (SELECT identity FROM installation),
    (SELECT sum(hashtextextended(concat_ws(' ', nspname, relname, version), 0)) FROM relations),
    (SELECT sum(hashtextextended(name || version, 0)) FROM routines)), 0)) AS fingerprint
)`;

export const FINGERPRINT: string = `${VERSIONS} SELECT fingerprint FROM fingerprint`;

const COLUMNS = `
SELECT json_agg(json_build_object(
  'name', a.attname, 'isNotNull', a.attnotnull,
  'type', CASE WHEN t.oid IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype) THEN 'integer'
    WHEN t.oid = 'uuid'::regtype THEN 'uuid'
    WHEN t.typtype = 'e' OR t.oid IN ('text'::regtype, 'varchar'::regtype) AND k.collisdeterministic THEN 'text' END,
  'isEnum', t.typtype = 'e', 'distinctValues', counts.by_name -> a.attname::text,
  'isUnique', EXISTS (SELECT FROM pg_index i WHERE i.indrelid = c.oid AND i.indisunique AND i.indisvalid
    AND i.indnkeyatts = 1 AND i.indkey[0] = a.attnum AND i.indpred IS NULL),
  'isKey', EXISTS (SELECT FROM pg_index i WHERE i.indrelid = c.oid
      AND (i.indkey[0] = a.attnum OR i.indisunique AND a.attnum = ANY (i.indkey[0:i.indnkeyatts - 1])))
    OR EXISTS (SELECT FROM pg_constraint f WHERE f.conrelid = c.oid AND f.contype = 'f' AND a.attnum = ANY (f.conkey)),
  'references', (SELECT json_build_object('relation', f.confrelid::regclass, 'column', r.attname) FROM pg_constraint f
    JOIN pg_attribute r ON r.attrelid = f.confrelid AND r.attnum = f.confkey[1]
    WHERE f.conrelid = c.oid AND f.contype = 'f' AND f.convalidated AND f.conkey = ARRAY[a.attnum] ORDER BY f.oid LIMIT 1)
) ORDER BY a.attnum)
FROM pg_attribute a JOIN pg_type own ON own.oid = a.atttypid
JOIN pg_type t ON t.oid = coalesce(nullif(own.typbasetype, 0), own.oid)
LEFT JOIN pg_collation k ON k.oid = a.attcollation
WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped`;

/** A negative estimate is a share of the rows. */
const COUNTS = `
SELECT jsonb_object_agg(attname, greatest(n_distinct, -n_distinct * c.reltuples, 0)) AS by_name
FROM pg_stats WHERE schemaname = r.nspname AND tablename = r.relname`;

/** The four triggers share one function, whose first line lists the key columns. */
const TRIGGER = `
SELECT json_build_object('routine', p.proname, 'keys', split_part(p.prosrc, E'\\n', 1))
FROM pg_trigger g JOIN pg_proc p ON p.oid = g.tgfoid
WHERE g.tgrelid = c.oid AND g.tgenabled = 'A' AND p.pronamespace = to_regnamespace('coherent_cache')
GROUP BY p.oid HAVING count(DISTINCT g.tgtype) = 4`;

export const CATALOGUE: string = `${VERSIONS}
SELECT json_build_object(
  'fingerprint', (SELECT fingerprint FROM fingerprint),
  'identity', (SELECT identity FROM installation),
  'serverVersion', current_setting('server_version_num')::int,
  'isReplica', pg_is_in_recovery(),
  'enums', ARRAY(SELECT typname FROM pg_type WHERE typtype = 'e'),
  'routines', ARRAY(SELECT json_build_object('name', name, 'version', version, 'mayRead', may_read,
    'mayWrite', may_write, 'takesRow', takes_row, 'mayCast', may_cast) FROM routines),
  'relations', ARRAY(SELECT json_build_object(
    'id', c.oid::regclass, 'schema', r.nspname, 'name', r.relname, 'version', r.version,
    'kind', CASE WHEN EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid IN (c.oid, pg_partition_root(c.oid)))
        THEN 'subscribed table'
      WHEN c.relkind = 'v' THEN 'view' WHEN c.relkind = 'm' THEN 'materialized view'
      WHEN c.relkind = 'f' THEN 'foreign table' WHEN c.relkind = 'S' THEN 'sequence'
      WHEN EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
        THEN 'table of an extension'
      ELSE 'table' END,
    'root', coalesce(pg_partition_root(c.oid), c.oid)::regclass,
    'parents', ARRAY(SELECT inhparent::regclass FROM pg_inherits WHERE inhrelid = c.oid AND NOT c.relispartition),
    'hasRowSecurity', c.relrowsecurity, 'mayCast', r.may_cast,
    'queries', CASE WHEN c.relkind = 'v' THEN ARRAY[pg_get_viewdef(c.oid)] ELSE ARRAY(
      SELECT 'SELECT ' || pg_get_expr(polqual, polrelid) FROM pg_policy
      WHERE polrelid = c.oid AND c.relrowsecurity AND polqual IS NOT NULL) END,
    'mayRedirectWrites', c.relkind = 'v' OR c.relhasrules OR EXISTS (SELECT FROM pg_trigger
      WHERE tgrelid = c.oid AND NOT tgisinternal AND tgname !~ '^coherent_cache_'),
    'columns', coalesce((${COLUMNS}), '[]'),
    'pairs', ARRAY(SELECT DISTINCT jsonb_build_array(a.attname, b.attname) FROM pg_index i
      JOIN pg_attribute a ON (a.attrelid, a.attnum) = (c.oid, i.indkey[0])
      JOIN pg_attribute b ON (b.attrelid, b.attnum) = (c.oid, i.indkey[1])
      WHERE i.indrelid = c.oid AND i.indnkeyatts > 1 ORDER BY 1),
    'trigger', (${TRIGGER})
  ) FROM relations r JOIN pg_class c ON c.oid = r.oid, LATERAL (${COUNTS}) counts
  ORDER BY r.nspname, r.relname)
)`;
