"""`tf-memory record`."""

import contextlib

from tf_memory.model.times import parse_duration, to_iso
from tf_memory.past import Pass, Recorder
from tf_memory_console.cli import options
from tf_memory_console.cli.session import Session
from tf_memory_console.text import labels, past
from tf_memory_console.text.figures import counted


@options.command(
    [
        options.flag("--once", "Make one pass, and end."),
        options.value("--keep", "DURATION", "How much history to keep; 7d.", default="7d"),
        options.value("--every", "DURATION", "The least time between passes; 0.5s, on S3 10s."),
        options.ENCRYPT_WITH,
    ],
    [
        "record -s tenants/",
        "record --once",
        "record --keep 30d --recording /var/lib/tf-memory/prod",
    ],
    of_the_past=False,
    key_use=options.either_side_if("encrypt_with"),
)
async def run(
    session: Session, once: bool, keep: str, every: str | None, encrypt_with: str | None
) -> None:
    """Keep a recording of the store's changes, until stopped.

    It only reads the store, and covers every tenant. With the recording, --at shows the store as it
    was, history has the changes of workflows, and rewind puts keys back. A second recorder stands
    by, and takes over if the first one ends. An encrypted store's recording is encrypted too.
    """
    pace = None if every is None else parse_duration(every)
    key = session.settings.keys.at(encrypt_with)
    async with Recorder(
        session.store, keep=parse_duration(keep), every=pace, encrypt_with=key
    ) as recorder:
        if once:
            done = await recorder.once()
            for trouble in done.troubles:
                if trouble.error is not None:
                    session.tenant_failed(trouble.error)
            _report(session, recorder, done, "Recorded")
            return
        session.if_interrupted = "What was recorded is kept."
        was_standing_by = None
        async with contextlib.aclosing(recorder.run()) as passes:
            async for done in passes:
                session.out.warn(*map(past.trouble, done.troubles))
                if done.standing_by != was_standing_by:
                    was_standing_by = done.standing_by
                    _report(session, recorder, done, "Recording; so far")


def _report(session: Session, recorder: Recorder, done: Pass, verb: str) -> None:
    folder = labels.name(str(recorder.folder), whole=True)
    if done.standing_by and not session.settings.json:
        session.out.line(f"Another recorder is keeping the recording in {folder}")
    else:
        fields = {"recording": str(recorder.folder), "at": to_iso(session.store.now())}
        counts = {"keys": done.keys, "changes": done.changes, "standing_by": done.standing_by}
        first = f"{counted(done.keys, 'key')} and " * bool(done.keys)
        said = f" {first}{counted(done.changes, 'change')} in {folder}"
        session.result(fields | counts, (verb, "good"), said)
    session.out.flush()
