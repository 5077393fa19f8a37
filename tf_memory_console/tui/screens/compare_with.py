"""Choosing what to compare with: another tenant, or the same tenant of a store or a backup."""

from collections.abc import Iterator

from textual.binding import Binding
from textual.widget import Widget

import tf_memory
from tf_memory import StoreError
from tf_memory_console.text import labels
from tf_memory_console.tui import wording
from tf_memory_console.tui.dialogs.base import Dialog
from tf_memory_console.tui.jobs import Job
from tf_memory_console.tui.messages import Refused
from tf_memory_console.tui.paging import matcher
from tf_memory_console.tui.screens.compare import CompareScreen
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.fields import Field, Note
from tf_memory_console.tui.widgets.table import Column, Table


class CompareWithDialog(Dialog):
    BINDINGS = [
        Binding("enter", "choose", "Compare", priority=True),
        Binding("down", "nudge(1)", show=False),
        Binding("up", "nudge(-1)", show=False),
    ]

    def __init__(self, session: Session, tenant: str, workflow: str | None) -> None:
        inner = [] if workflow is None else [session.catalogs.label(tenant, workflow)]
        title = " › ".join([labels.name(tenant), *inner])
        super().__init__(session, f"Compare {title} with", "palette")
        self._tenant, self._workflow = tenant, workflow
        self._typed = Field(
            "›", "a tenant, or the path or URL of a store or a backup", id="command"
        )
        self._names: list[str] = []
        self._choices: Table[str] = Table(
            [Column("", share=1)], lambda name: [[(labels.name(name), "text")]], lambda name: name
        )
        self._choices.can_focus = False
        self._problem = Note()
        self._opening = Job(self, self._failed)

    async def prepare(self) -> None:
        self._names = [name for name in await self.session.store.tenants() if name != self._tenant]
        self.on_input_changed()

    def body(self) -> Iterator[Widget]:
        yield from (self._typed, self._choices, self._problem)

    def must_wait(self, key: str) -> bool:
        return super().must_wait(key) or (self._opening.running and key != "escape")

    def on_input_changed(self) -> None:
        typed = self._typed.value
        names = sorted(filter(matcher(typed), self._names), key=lambda name: name != typed)
        self._choices.show(names, cursor=0)
        said = "Enter opens it as a store or a backup" if typed else "There is no other tenant"
        self._choices.say([(said, "muted")])
        self._problem.say()

    def on_table_chosen(self) -> None:
        self.action_choose()

    def action_nudge(self, rows: int) -> None:
        self._choices.action_move(rows)

    def action_choose(self) -> None:
        if (name := self._choices.current) is not None:
            self._compare(self.session.store, name)
        elif self._typed.value:
            self._opening.start(self._open_store)

    async def _open_store(self) -> None:
        store = self.session.store
        other = tf_memory.open(self._typed.value, read_only=True, clock=store.now)
        try:
            await other.require_exists()
            one_file = await other.sole_tenant() or await store.sole_tenant()
            only = one_file and len(await other.tenants()) == 1
            theirs = await other.find_tenant(None if only else self._tenant)
        except BaseException:
            await other.close()
            raise
        self._compare(other, theirs.name)

    def _compare(self, other: tf_memory.Store, theirs: str) -> None:
        self.close()
        if isinstance(self.app.screen, CompareScreen):
            self.app.pop_screen()
        self.app.push_screen(
            CompareScreen(self.session, self._tenant, self._workflow, other, theirs)
        )

    def _failed(self, error: StoreError) -> None:
        self._problem.say(wording.failure(error))
        self.app.post_message(Refused())
