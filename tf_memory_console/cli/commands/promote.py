"""`tf-memory promote`."""

from tf_memory.standby import promote
from tf_memory_console.cli import options
from tf_memory_console.cli.json_fields import standby_fields
from tf_memory_console.cli.session import Session
from tf_memory_console.text import standby


@options.command(
    [options.REASON, options.ALWAYS_CONFIRMED],
    ["promote -s postgresql://tf@db.example.com/standby --reason 'disk failure'"],
    writing=True,
)
async def run(session: Session) -> None:
    """Make a standby writable, and end its following.

    It says how far behind the standby was. Once it returns, no write of a follower lands any more.
    Stop the source's writers first if you can: nothing stops them.
    """
    session.require_writable()
    session.if_interrupted = "Run it again to finish."
    record = await promote(session.operator, reason=session.reason)
    session.if_interrupted = "The standby was promoted."
    now = record.promoted_at or session.store.now()
    fields = {"promoted": True} | standby_fields(record, now)
    session.result(fields, ("Promoted.", "good"), f" {standby.how_far_behind(record, now)}")
    session.out.warn(*standby.cautions(record))
