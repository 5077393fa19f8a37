"""Finding the store's tables, and creating them at the first write."""

from importlib import resources
from typing import Final

from tf_memory.backends.postgres.connection import Connection
from tf_memory.model.errors import ReadOnlyError, UnreachableError, quoted
from tf_memory.model.sealed import require_readable

FORMAT: Final = 1

_CREATION_LOCK = 0x74666D00_00000000

# The server skips a schema that the role may not use, and the store would look empty.
_FIND = """
    SELECT nspname, pg_table_is_visible(c.oid) AS visible
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relname = 'tfm_meta' AND (pg_table_is_visible(c.oid) OR quote_ident(nspname) = ANY (
        regexp_split_to_array(current_setting('search_path'), ' *, *')))
    ORDER BY visible DESC"""

_IS_OWNER = "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = 'tfm_rows'::regclass"

_MAY_WRITE = """
    SELECT current_setting('transaction_read_only') = 'off' AND CASE
        WHEN to_regclass('tfm_rows') IS NULL
        THEN coalesce(has_schema_privilege(current_schema(), 'CREATE'), false)
        ELSE has_table_privilege(to_regclass('tfm_rows'), 'INSERT')
            AND has_table_privilege(to_regclass('tfm_rows'), 'UPDATE')
            AND has_table_privilege(to_regclass('tfm_rows'), 'DELETE')
            AND has_table_privilege(to_regclass('tfm_tenants'), 'INSERT') END"""


def script() -> str:
    """The SQL that creates a store."""
    return resources.files(__package__).joinpath("schema.sql").read_text("utf-8")


async def find(conn: Connection, wait: float) -> bool:
    """Whether the tables are there. Raises if this release could misread them."""
    await conn.begin(wait)
    found = await _check_format(conn)
    await conn.rollback()
    conn.has_schema = found
    return found


async def create(conn: Connection, wait: float) -> None:
    await conn.begin(wait)
    await conn.fetch("SELECT pg_advisory_xact_lock($1)", _CREATION_LOCK)
    if not await _check_format(conn):
        await conn.execute(script())
    await conn.execute("COMMIT")
    conn.has_schema = True


async def may_write(conn: Connection) -> bool:
    return bool((await conn.fetch_quickly(_MAY_WRITE))[0][0])


async def require_owner(conn: Connection, to_do: str) -> None:
    if not (await conn.fetch(_IS_OWNER))[0][0]:
        raise ReadOnlyError(f"Only the owner of tfm_rows can {to_do}", "Connect as that role.")


async def _check_format(conn: Connection) -> bool:
    if not (found := await conn.fetch(_FIND)):
        return False
    name, visible = found[0]
    if not visible:
        raise UnreachableError(
            f"This role may not use the schema {quoted(name)}, which holds the store",
            "Grant it USAGE on that schema.",
        )
    notes = await conn.fetch("SELECT key, value FROM tfm_meta")
    require_readable({note[0]: note[1] for note in notes}, has_key=conn.has_key)
    return True
