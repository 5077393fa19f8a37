"""One key's history as lines: a chart, then every change by anyone, and the gaps."""

from tf_memory import Address
from tf_memory.masking import mask
from tf_memory.past import Gap, Revision, timeline
from tf_memory_console.text import Line, figures, history, labels, past
from tf_memory_console.tui import history_format, wording
from tf_memory_console.tui.chart import chart
from tf_memory_console.tui.session import Session

_CHANGES_CHARTED, _CHANGES_SHOWN = 500, 100


async def lines(session: Session, address: Address, reveal: bool, width: int) -> list[Line]:
    log = await session.seen.watch(address)
    seen = log.of(address) if log else ()
    found = await timeline(session.store, address, seen, limit=_CHANGES_CHARTED)
    now, held, said = session.store.now(), found.rows(), list[Line]()
    if found.failure is not None:
        said += [wording.failure(found.failure), []]
    if reveal or not any(mask(address.key, row.text).masked for _, row in held if row):
        said += chart(held, now, width, "then" if session.is_past else "now")
    for item in found.items[1:]:
        if isinstance(item, Revision) and (fell := history_format.fall(item, reveal)):
            run = f" · {labels.name(item.run.id)}" if item.run and item.run.id else ""
            said += [[(fell, "danger"), (f" · {past.when(item)}{run}", "muted")]]
            break
    for number, item in enumerate(found.items[:_CHANGES_SHOWN]):
        if isinstance(item, Gap):
            said += [[(f"╌╌ {past.gap(item)}", "warning")], []] * past.is_worth_showing(item)
        elif isinstance(item, Revision):
            said += [*await history_format.of_revision(item, now, reveal), []]
        else:
            journal = session.store.tenant(address.tenant).journal
            if not number and (later := await journal.later_write(*item)):
                said += [[history.later_write(later)], []]
            said += history_format.heading(item[0], now, reveal)
            said += [*await history_format.diff_of(item[1], reveal), []]
    if len(found.items) > _CHANGES_SHOWN or not found.complete:
        said.append([("Older changes: go back with @, or see the operators' with H.", "muted")])
    if not found.items:
        said.append([("No operator has changed this key.", "muted")])
    if found.recorded is None and found.failure is None:
        since = figures.instant(now if log is None or log.since is None else log.since)
        has = f"Other changes are shown from {since} on, until you quit."
        said += [[(has, "muted")]] * bool(log) + [[(past.HOW_TO_RECORD, "muted")]]
    if not found.items:
        said += await history_format.latest_in(session, address.tenant)
    return said
