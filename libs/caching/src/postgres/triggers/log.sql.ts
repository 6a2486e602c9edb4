/**
 * What all tables share: the log, and the functions that write, read and trim it.
 *
 * Only the app trims, since a trigger that deletes can fail its writer. So that the log stays bounded while no app runs,
 * triggers stop logging once the sequence `used` has passed `room`. Sequences belong to no transaction, so they work
 * alike at every isolation level. A reader that finds the log nearly full starts a new one, which invalidates everything.
 */

/** In units of one statement, or of 256 characters of its keys. The log keeps between one and two times `TRIM_EVERY`. */
const TRIM_EVERY = 50_000;
const ROOM = 250_000;
/** Writers count without a lock, so `used` may slip back a little. */
const MARGIN = 25_000;

/** One process at a time changes what is installed. */
export const TAKE_TURN: string = `pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtext('coherent_cache'), 0)`;

/** A restart or a restore may have taken the data back in time. A crash or a failover empties the table `state`. */
const SERVER = `'coherent_cache.log'::regclass::oid || ' ' || extract(epoch FROM pg_postmaster_start_time())`;
const USED = '(SELECT last_value FROM coherent_cache.used)';
/** A restore of the data alone adds a row to `state`. */
const IS_VOID = `(s.server IS DISTINCT FROM ${SERVER} OR (SELECT count(*) FROM coherent_cache.state) > 1
    OR ${USED} > s.room - ${MARGIN})`;
const IS_TRIM_DUE = `${USED} > s.used_at_mark + ${TRIM_EVERY}`;

export const CREATE_LOG: string = `CREATE SCHEMA IF NOT EXISTS coherent_cache;
GRANT USAGE ON SCHEMA coherent_cache TO PUBLIC;
DO $$ BEGIN
  -- CREATE INDEX IF NOT EXISTS would lock out every writer.
  IF to_regclass('coherent_cache.log') IS NULL THEN
    CREATE UNLOGGED TABLE coherent_cache.log (xid xid8 NOT NULL, relation text NOT NULL, keys text);
    CREATE INDEX log_xid ON coherent_cache.log (xid);
  END IF;
END $$;
CREATE UNLOGGED TABLE IF NOT EXISTS coherent_cache.state (
  id text, server text, room bigint, unlogged_below xid8, trimmed pg_snapshot, mark pg_snapshot, used_at_mark bigint
);
CREATE SEQUENCE IF NOT EXISTS coherent_cache.used;
CREATE SEQUENCE IF NOT EXISTS coherent_cache.room START ${ROOM};

CREATE OR REPLACE FUNCTION coherent_cache.append(relation oid, keys text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
BEGIN
  -- Some tools drop each table that they do not know.
  IF to_regclass('coherent_cache.log') IS NULL THEN RETURN; END IF;
  -- Not nextval, which would change what lastval() gives the writer.
  INSERT INTO coherent_cache.log
  SELECT pg_current_xact_id(), coalesce(pg_partition_root(relation), relation)::regclass::text, keys
  WHERE setval('coherent_cache.used', ${USED} + 1 + coalesce(octet_length(keys), 0) / 256)
    <= (SELECT last_value FROM coherent_cache.room);
END $$;
GRANT EXECUTE ON FUNCTION coherent_cache.append TO PUBLIC;

CREATE OR REPLACE FUNCTION coherent_cache.changes(since pg_snapshot) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
  RETURN (SELECT json_build_object(
    'log', s.id, 'snapshot', pg_current_snapshot()::text, 'trimmed', s.trimmed::text,
    'unloggedBelow', s.unlogged_below::text, 'isVoid', ${IS_VOID}, 'isTrimDue', ${IS_TRIM_DUE},
    'changes', ARRAY(
      SELECT json_build_array(relation, CASE WHEN count(keys) = count(*) AND sum(length(keys)) < 500000
        THEN string_agg(keys, ' ') END)
      FROM coherent_cache.log
      WHERE xid >= pg_snapshot_xmax(since) OR xid = ANY (ARRAY(SELECT pg_snapshot_xip(since)))
      GROUP BY relation))
  FROM (SELECT) one LEFT JOIN coherent_cache.state s ON true LIMIT 1);
END $$;

CREATE OR REPLACE FUNCTION coherent_cache.tidy() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = 4000 AS $$
DECLARE
  s coherent_cache.state;
BEGIN
  LOCK coherent_cache.state IN SHARE ROW EXCLUSIVE MODE;
  SELECT * INTO s FROM coherent_cache.state;
  IF ${IS_VOID} THEN
    DELETE FROM coherent_cache.log WHERE true;
    DELETE FROM coherent_cache.state WHERE true;
    INSERT INTO coherent_cache.state SELECT gen_random_uuid(), ${SERVER},
      last_value, pg_current_xact_id(), NULL, pg_current_snapshot(), ${USED} FROM coherent_cache.room;
  ELSIF ${IS_TRIM_DUE} THEN
    DELETE FROM coherent_cache.log WHERE pg_visible_in_snapshot(xid, s.mark);
    UPDATE coherent_cache.state SET room = (SELECT last_value FROM coherent_cache.room),
      trimmed = s.mark, mark = pg_current_snapshot(), used_at_mark = ${USED} WHERE true;
  END IF;
END $$;

CREATE OR REPLACE FUNCTION coherent_cache.watch(relation regclass, routine regproc) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  event text;
  tables text;
  -- PostgreSQL refuses to collect the rows of a foreign table. Without them, the trigger logs its table.
  is_local boolean := NOT EXISTS (
    WITH RECURSIVE below (id) AS (SELECT relation::oid UNION SELECT inhrelid FROM pg_inherits, below WHERE inhparent = id)
    SELECT FROM below, pg_foreign_table WHERE ftrelid = id);
BEGIN
  PERFORM ${TAKE_TURN};
  IF (SELECT count(DISTINCT tgtype) FROM pg_trigger WHERE tgrelid = relation AND tgfoid = routine AND tgenabled = 'A') = 4
  THEN RETURN; END IF;
  FOR event, tables IN VALUES ('insert', 'REFERENCING NEW TABLE new_rows'), ('delete', 'REFERENCING OLD TABLE old_rows'),
    ('update', 'REFERENCING OLD TABLE old_rows NEW TABLE new_rows'), ('truncate', '')
  LOOP
    IF EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relation AND tgname = 'coherent_cache_' || event) THEN
      EXECUTE format('DROP TRIGGER coherent_cache_%s ON %s', event, relation);
    END IF;
    EXECUTE format('CREATE TRIGGER coherent_cache_%s AFTER %1$s ON %s %s EXECUTE FUNCTION %s()',
      event, relation, CASE WHEN is_local THEN tables END, routine);
    EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER coherent_cache_%s', relation, event);
  END LOOP;
END $$;

DO $$ BEGIN
  IF obj_description('coherent_cache'::regnamespace, 'pg_namespace') IS NULL THEN
    EXECUTE format('COMMENT ON SCHEMA coherent_cache IS %L', 'nestjs-coherent-cache 1 ' || gen_random_uuid());
  END IF;
END $$;`;

/** It commits ahead of `TIDY`, so that each writer that has found no room has a lower transaction ID than that. */
export const MAKE_ROOM: string = `SELECT setval('coherent_cache.room', ${USED} + ${ROOM})`;
export const TIDY: string = 'SELECT coherent_cache.tidy()';
