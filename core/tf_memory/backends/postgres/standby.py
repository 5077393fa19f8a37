"""A standby in PostgreSQL: a trigger on `tfm_rows` refuses every writer but the follower.

A plain store has no such trigger, and so checks nothing. A follower's commit shares a lock on the
record while it writes, so whoever changes the record has waited for that commit.
"""

import contextlib

from tf_memory.backends.postgres import errors, schema
from tf_memory.backends.postgres.connection import Connection
from tf_memory.model.standby import Standby, displaced

_LOCK_SECONDS = 15.0
"""Longer than the server lets a frozen writer keep its locks."""
_DROP_SECONDS = 0.2

_READ = "SELECT value FROM tfm_meta WHERE key = 'standby'"
_SWAP = """
    INSERT INTO tfm_meta VALUES ('standby', $1)
    ON CONFLICT (key) DO UPDATE SET value = $1 WHERE tfm_meta.value = $2 RETURNING key"""
_TRIGGER = """
    SELECT tgenabled <> 'D' FROM pg_trigger
    WHERE tgrelid = 'tfm_rows'::regclass AND tgname = 'tfm_standby'"""
# It stands in the place of tfm_commit's first argument, so that a commit is still one statement.
_FOLLOW = """
    CREATE OR REPLACE FUNCTION tfm_follow(follower text, durable boolean)
    RETURNS boolean LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM FROM tfm_meta WHERE key = 'standby' AND strpos(value, follower) > 0 FOR SHARE;
        PERFORM set_config('tfm.following', FOUND::text, true);
        IF NOT FOUND THEN
            RAISE EXCEPTION USING ERRCODE = 'object_not_in_prerequisite_state';
        END IF;
        RETURN durable;
    END $$"""
_REFUSE = """
    SELECT format(
        'CREATE OR REPLACE FUNCTION tfm_refuse() RETURNS trigger LANGUAGE plpgsql AS %L',
        format($$
            BEGIN
                IF current_setting('tfm.following', true) IS DISTINCT FROM 'true' THEN
                    RAISE EXCEPTION USING MESSAGE = %L;
                END IF;
                RETURN NULL;
            END $$, $1::text))"""
_CREATE = """
    CREATE TRIGGER tfm_standby BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON tfm_rows
    FOR EACH STATEMENT EXECUTE FUNCTION tfm_refuse()"""
_DROP = """
    DROP TRIGGER IF EXISTS tfm_standby ON tfm_rows;
    DROP FUNCTION IF EXISTS tfm_refuse, tfm_follow"""


async def read(conn: Connection, wait: float) -> Standby | None:
    text = await _read_text(conn, wait)
    return None if text is None else Standby.read(text)


async def swap(conn: Connection, wait: float, seen: Standby | None, new: Standby) -> bool:
    """In one statement, so that a follower which is paused holds up no promotion."""
    text = await _read_text(conn, wait)
    if (text and Standby.read(text)) != seen:
        return False
    if not conn.has_schema:
        await schema.create(conn, conn.reply_timeout)
    if seen is None or seen.follower != new.follower:
        await schema.require_owner(conn, "follow into the store, or promote it")
    return bool(await conn.fetch(_SWAP, new.text(), text))


async def enforce(conn: Connection, standby: Standby) -> None:
    """To drop a trigger waits for every reader, and to disable it does not."""
    await _begin(conn, standby, _LOCK_SECONDS)
    enabled = [found for (found,) in await conn.fetch(_TRIGGER)]
    if standby.follower and enabled != [True]:
        [(refuse,)] = await conn.fetch(_REFUSE, str(standby.refusal()))
        enable = "ALTER TABLE tfm_rows ENABLE TRIGGER tfm_standby" if enabled else _CREATE
        for statement in (_FOLLOW, refuse, enable):
            await conn.fetch(statement)
    elif not standby.follower and enabled:
        await conn.fetch("ALTER TABLE tfm_rows DISABLE TRIGGER tfm_standby")
    await conn.execute("COMMIT")
    if not standby.follower:
        with contextlib.suppress(*errors.CONTENTION):
            await _begin(conn, standby, _DROP_SECONDS)
            await conn.execute(_DROP)
        await conn.execute("COMMIT")


async def _begin(conn: Connection, standby: Standby, wait: float) -> None:
    await conn.begin(wait, settings="SET LOCAL idle_in_transaction_session_timeout = '10s'")
    found = await conn.fetch(f"{_READ} FOR SHARE")
    if not found or Standby.read(found[0][0]).follower != standby.follower:
        raise displaced()


async def _read_text(conn: Connection, wait: float) -> str | None:
    if not (conn.has_schema or await schema.find(conn, wait)):
        return None
    found = await conn.fetch_quickly(_READ)
    return found[0][0] if found else None
