"""Encryption in PostgreSQL: a record in `tfm_meta`, and a trigger that refuses a plain value.

A plain store has neither, and so checks nothing. To change how values are written takes a lock on
the table that waits for every writer, and each writer with the key looks only once it has its own.
"""

import contextlib

from tf_memory.backends.postgres import errors, schema
from tf_memory.backends.postgres.connection import Connection
from tf_memory.model import sealed
from tf_memory.model.sealed import Encryption

_DROP_SECONDS = 0.2

_READ = "SELECT value FROM tfm_meta WHERE key = 'encryption'"
_CLEAR = "DELETE FROM tfm_meta WHERE key IN ('encryption', 'sealing')"
_SAVE = "INSERT INTO tfm_meta VALUES ('encryption', $1), ('sealing', $2)"
_TRIGGER = "SELECT FROM pg_trigger WHERE tgrelid = 'tfm_rows'::regclass AND tgname = 'tfm_sealed'"
# It stands in the place of tfm_commit's first argument, so that a commit is still one statement.
_CREATE = f"""
    CREATE OR REPLACE FUNCTION tfm_sealing(sealing text, durable boolean)
    RETURNS boolean LANGUAGE plpgsql SET lock_timeout = '20ms' AS $$
    BEGIN
        LOCK TABLE ONLY tfm_rows IN ROW EXCLUSIVE MODE;
        IF NOT EXISTS (SELECT FROM tfm_meta WHERE key = 'sealing' AND value = sealing) THEN
            RAISE EXCEPTION USING ERRCODE = 'object_not_in_prerequisite_state';
        END IF;
        RETURN durable;
    END $$;
    CREATE OR REPLACE FUNCTION tfm_refuse_plain() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        RAISE EXCEPTION '{sealed.NO_KEY}';
    END $$;
    CREATE TRIGGER tfm_sealed BEFORE INSERT OR UPDATE OF value ON tfm_rows FOR EACH ROW
    WHEN (substr(NEW.value, 1, {len(sealed.MAGIC)}) <> decode('{sealed.MAGIC.hex()}', 'hex'))
    EXECUTE FUNCTION tfm_refuse_plain()"""
_DROP = """
    DROP TRIGGER IF EXISTS tfm_sealed ON tfm_rows;
    DROP FUNCTION IF EXISTS tfm_refuse_plain, tfm_sealing"""


async def read(conn: Connection, wait: float) -> Encryption | None:
    if not (conn.has_schema or await schema.find(conn, wait)):
        return None
    found = await conn.fetch_quickly(_READ)
    return sealed.given_key(found[0][0] if found else None, has_key=conn.has_key)


async def swap(
    conn: Connection, wait: float, seen: Encryption | None, new: Encryption | None
) -> bool:
    if not (conn.has_schema or await schema.find(conn, wait)):
        await schema.create(conn, conn.reply_timeout)
    if not await _begin(conn, wait, seen):
        return False
    if sealed.sealing_of(seen) != sealed.sealing_of(new):
        await schema.require_owner(conn, "encrypt or decrypt the store")
        await conn.fetch("LOCK TABLE tfm_rows IN SHARE ROW EXCLUSIVE MODE")
        if not await conn.fetch(_TRIGGER):
            await conn.execute(_CREATE)
        verb = "ENABLE" if sealed.takes_only_sealed(new) else "DISABLE"
        await conn.fetch(f"ALTER TABLE tfm_rows {verb} TRIGGER tfm_sealed")
    await conn.fetch(_CLEAR)
    if new is not None:
        await conn.fetch(_SAVE, new.text(), sealed.sealing_of(new))
    version = schema.FORMAT if new is None else sealed.FORMAT
    await conn.fetch("UPDATE tfm_meta SET value = $1 WHERE key = 'format'", str(version))
    await conn.execute("COMMIT")
    with contextlib.suppress(*errors.CONTENTION):  # these wait for every reader
        if new is None and await _begin(conn, _DROP_SECONDS, None):
            await conn.execute(f"{_DROP}; COMMIT")
        elif seen is not None and new is not None and seen.wrapped != new.wrapped:
            await conn.fetch("VACUUM (FULL, SKIP_LOCKED) tfm_meta")
    await conn.recover()
    return True


async def _begin(conn: Connection, wait: float, seen: Encryption | None) -> bool:
    """A transaction in which the record stays as seen, if it is so."""
    await conn.begin(wait, settings="SET LOCAL idle_in_transaction_session_timeout = '10s'")
    await conn.fetch("SELECT FROM tfm_meta WHERE key = 'format' FOR UPDATE")
    found = await conn.fetch(_READ)
    if (Encryption.read(found[0][0]) if found else None) != seen:
        await conn.rollback()
        return False
    return True
