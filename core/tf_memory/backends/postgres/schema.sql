-- The tables and functions of a tf-memory store. See docs/formats.md.

CREATE TABLE tfm_meta (key text PRIMARY KEY, value text NOT NULL);
INSERT INTO tfm_meta VALUES ('format', '1');

CREATE TABLE tfm_tenants (tenant bytea PRIMARY KEY);

-- A key is head || tail. An index entry is too small for a long one, so the digest stands in.
CREATE TABLE tfm_rows (
    tenant bytea NOT NULL,
    space smallint NOT NULL,  -- 0 workflow memory, 1 records, 2 the journal
    workflow bytea NOT NULL,  -- empty outside space 0
    head bytea NOT NULL,      -- the first 1,500 bytes of the key
    digest bytea NOT NULL,    -- SHA-256 of the tail; empty if there is none
    tail bytea NOT NULL,
    is_blob boolean NOT NULL,
    updated_at bigint,        -- epoch milliseconds
    expires_at bigint,
    value bytea NOT NULL,
    PRIMARY KEY (tenant, space, workflow, head, digest)
) WITH (fillfactor = 90);

-- In key order, so that paging through the expired keys never sorts them.
CREATE INDEX tfm_rows_expiring ON tfm_rows (tenant, space, workflow, head, expires_at)
    WHERE expires_at IS NOT NULL;

-- Stands for all that a row holds. A short value is quicker to send than to hash.
CREATE FUNCTION tfm_stamp(value bytea, is_blob boolean, updated_at bigint, expires_at bigint)
RETURNS bytea LANGUAGE sql IMMUTABLE AS $$
    SELECT boolsend(is_blob)
        || coalesce('u'::bytea || int8send(updated_at), '')
        || coalesce('e'::bytea || int8send(expires_at), '')
        || CASE WHEN length(value) <= 1000 THEN 'v'::bytea || value
            ELSE 'h'::bytea || sha256(value) END
$$;

-- lock_timeout counts for each lock anew, so it is cut to what is left.
CREATE FUNCTION tfm_wait_until(deadline timestamptz) RETURNS text LANGUAGE sql AS $$
    SELECT set_config('lock_timeout', greatest(
        1, extract(epoch FROM deadline - clock_timestamp()) * 1000)::integer::text, true)
$$;

-- Advisory locks, because a row lock does not cover an absent key. With no key_locks it takes
-- the whole tenant. Every writer takes them in the same order, so none can deadlock.
CREATE FUNCTION tfm_lock(tenant_lock integer, key_locks integer[], wait_ms integer)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    deadline timestamptz := clock_timestamp() + wait_ms * interval '1 ms';
    key_lock integer;
BEGIN
    -- As the write will, which may not wait for it: behind CREATE INDEX, for one.
    LOCK TABLE ONLY tfm_rows IN ROW EXCLUSIVE MODE;
    PERFORM tfm_wait_until(deadline);
    IF cardinality(key_locks) = 0 THEN
        PERFORM pg_advisory_xact_lock(x'74666d0100000000'::bigint + tenant_lock);
    ELSE
        PERFORM pg_advisory_xact_lock_shared(x'74666d0100000000'::bigint + tenant_lock);
    END IF;
    FOREACH key_lock IN ARRAY key_locks LOOP
        PERFORM tfm_wait_until(deadline);
        PERFORM pg_advisory_xact_lock(tenant_lock, key_lock);
    END LOOP;
    PERFORM tfm_wait_until(deadline);
END $$;

-- The same locks, if they are free: the tenant's, and one key's unless key_lock is null. At a
-- stricter isolation level they are of no use, as rows would be seen as they were before them.
CREATE FUNCTION tfm_try_lock(tenant_lock integer, key_lock integer)
RETURNS boolean LANGUAGE sql AS $$
    SELECT CASE
        WHEN current_setting('transaction_isolation') <> 'read committed' THEN false
        WHEN key_lock IS NULL
        THEN pg_try_advisory_xact_lock(x'74666d0100000000'::bigint + tenant_lock)
        ELSE pg_try_advisory_xact_lock_shared(x'74666d0100000000'::bigint + tenant_lock)
            AND pg_try_advisory_xact_lock(tenant_lock, key_lock) END
$$;

-- For this transaction alone. A level that the server was given, such as remote_apply, stays.
CREATE FUNCTION tfm_set_durable(durable boolean) RETURNS text LANGUAGE sql AS $$
    SELECT CASE
        WHEN NOT durable THEN set_config('synchronous_commit', 'off', true)
        WHEN current_setting('synchronous_commit') = 'off'
        THEN set_config('synchronous_commit', 'on', true) END
$$;

-- Write, if every row is as the writer saw it. It does not queue for the locks of tfm_lock: the
-- writer read its clock before it called, and would be applying an old decision.
--
-- The first cardinality(new_values) addresses are written, and a null value deletes. A stamp is
-- empty for a row seen absent, and null for one that needs no check.
-- Gives nothing if it wrote; else the rows that differ, or number 0 if a lock is taken.
CREATE FUNCTION tfm_commit(
    durable boolean, owner bytea, tenant_lock integer, key_locks integer[],
    spaces smallint[], workflows bytea[], heads bytea[], digests bytea[], stamps bytea[],
    tails bytea[], new_values bytea[], blobs boolean[], updates bigint[], expiries bigint[]
) RETURNS TABLE (number integer, value bytea, is_blob boolean, updated_at bigint, expires_at bigint)
LANGUAGE plpgsql
SET lock_timeout = '20ms' SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
DECLARE
    key_lock integer;
    ready boolean;
    adds boolean := false;
    setting text;
BEGIN
    ready := cardinality(key_locks) > 0 OR tfm_try_lock(tenant_lock, NULL);
    FOREACH key_lock IN ARRAY key_locks LOOP
        ready := ready AND tfm_try_lock(tenant_lock, key_lock);
    END LOOP;
    IF NOT ready THEN
        number := 0;
        RETURN NEXT;
        RETURN;
    END IF;

    FOR i IN 1 .. cardinality(heads) LOOP
        CONTINUE WHEN stamps[i] IS NULL;
        SELECT r.value, r.is_blob, r.updated_at, r.expires_at
        INTO value, is_blob, updated_at, expires_at FROM tfm_rows r
        WHERE (tenant, space, workflow, head, digest)
            = (owner, spaces[i], workflows[i], heads[i], digests[i])
        FOR NO KEY UPDATE;
        IF coalesce(tfm_stamp(value, is_blob, updated_at, expires_at), '') <> stamps[i] THEN
            ready := false;
            number := i;
            RETURN NEXT;
        END IF;
    END LOOP;
    setting := tfm_set_durable(durable AND ready);  -- row locks alone are not worth a flush
    IF NOT ready THEN
        RETURN;
    END IF;

    FOR i IN 1 .. cardinality(new_values) LOOP
        IF new_values[i] IS NULL OR stamps[i] IS NULL THEN
            DELETE FROM tfm_rows WHERE (tenant, space, workflow, head, digest)
                = (owner, spaces[i], workflows[i], heads[i], digests[i]);
        END IF;
        CONTINUE WHEN new_values[i] IS NULL;
        IF stamps[i] <> '' THEN
            UPDATE tfm_rows SET (value, is_blob, updated_at, expires_at)
                = (new_values[i], blobs[i], updates[i], expiries[i])
            WHERE (tenant, space, workflow, head, digest)
                = (owner, spaces[i], workflows[i], heads[i], digests[i]);
        ELSE
            adds := true;
            INSERT INTO tfm_rows (
                tenant, space, workflow, head, digest, tail, value, is_blob, updated_at, expires_at
            ) VALUES (
                owner, spaces[i], workflows[i], heads[i], digests[i], tails[i],
                new_values[i], blobs[i], updates[i], expiries[i]
            );
        END IF;
    END LOOP;
    IF adds THEN
        INSERT INTO tfm_tenants VALUES (owner) ON CONFLICT DO NOTHING;
    END IF;
END $$;

-- tfm_commit for one row, in half the time: it needs no arrays, and the write is its own check.
CREATE FUNCTION tfm_commit_one(
    durable boolean, owner bytea, tenant_lock integer, key_lock integer,
    at_space smallint, at_workflow bytea, at_head bytea, at_digest bytea, stamp bytea,
    new_tail bytea, new_value bytea, new_blob boolean, new_update bigint, new_expiry bigint
) RETURNS TABLE (number integer, value bytea, is_blob boolean, updated_at bigint, expires_at bigint)
LANGUAGE plpgsql SET lock_timeout = '20ms' SET enable_seqscan = off AS $$
#variable_conflict use_column
DECLARE
    setting text := tfm_set_durable(durable);
BEGIN
    IF NOT tfm_try_lock(tenant_lock, key_lock) THEN
        number := 0;
        RETURN NEXT;
        RETURN;
    END IF;

    IF stamp <> '' AND new_value IS NULL THEN
        DELETE FROM tfm_rows
        WHERE (tenant, space, workflow, head, digest)
                = (owner, at_space, at_workflow, at_head, at_digest)
            AND tfm_stamp(value, is_blob, updated_at, expires_at) = stamp;
    ELSIF stamp <> '' THEN
        UPDATE tfm_rows SET (value, is_blob, updated_at, expires_at)
            = (new_value, new_blob, new_update, new_expiry)
        WHERE (tenant, space, workflow, head, digest)
                = (owner, at_space, at_workflow, at_head, at_digest)
            AND tfm_stamp(value, is_blob, updated_at, expires_at) = stamp;
    END IF;
    IF FOUND THEN
        RETURN;
    END IF;

    SELECT r.value, r.is_blob, r.updated_at, r.expires_at
    INTO value, is_blob, updated_at, expires_at FROM tfm_rows r
    WHERE (tenant, space, workflow, head, digest)
        = (owner, at_space, at_workflow, at_head, at_digest);
    IF FOUND OR stamp <> '' THEN
        number := 1;
        RETURN NEXT;
    ELSIF new_value IS NOT NULL THEN
        INSERT INTO tfm_rows (
            tenant, space, workflow, head, digest, tail, value, is_blob, updated_at, expires_at
        ) VALUES (
            owner, at_space, at_workflow, at_head, at_digest, new_tail,
            new_value, new_blob, new_update, new_expiry
        );
        INSERT INTO tfm_tenants VALUES (owner) ON CONFLICT DO NOTHING;
    END IF;
END $$;
