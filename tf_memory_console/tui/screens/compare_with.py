"""Choosing what to compare with: another tenant, or the same tenant of a store or a backup."""

from textual.binding import Binding

import tf_memory
from tf_memory import config
from tf_memory_console.master_keys import MasterKeys
from tf_memory_console.text import labels, plain
from tf_memory_console.tui.dialogs.picker import PickerDialog
from tf_memory_console.tui.place import matcher
from tf_memory_console.tui.screens.compare import CompareScreen
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.table import Column, Table


class CompareWithDialog(PickerDialog[str]):
    BINDINGS = [Binding("enter", "choose", "Compare", priority=True)]

    def __init__(self, session: Session, tenant: str, workflow: str | None) -> None:
        title = f"Compare {plain(session.catalogs.scope(tenant, workflow))} with"
        hint = "a tenant, or the path or URL of a store or a backup"
        choices: Table[str] = Table(
            [Column("", share=1)], lambda name: [[(labels.name(name), "text")]], str
        )
        super().__init__(session, title, hint, choices)
        self._tenant, self._workflow = tenant, workflow
        self._names: list[str] = []

    async def prepare(self) -> None:
        self._names = [name for name in await self.session.store.tenants() if name != self._tenant]
        self.on_input_changed()

    def on_input_changed(self) -> None:
        typed = self.typed.value
        names = sorted(filter(matcher(typed), self._names), key=lambda name: name != typed)
        self.choices.show(names, cursor=0)
        said = "Enter opens it as a store or a backup" if typed else "There is no other tenant"
        self.choices.say([(said, "muted")])
        self.problem.say()

    def action_choose(self) -> None:
        if (name := self.choices.current) is not None:
            self._compare(self.session.store, name)
        elif self.typed.value:
            self.reading.start(self._open_store)

    async def _open_store(self) -> None:
        store = self.session.store
        choice, key = config.choose_store(self.typed.value), store.present.master_key
        other = await MasterKeys().open_other(choice, key, read_only=True, clock=store.now)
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
