"""The command palette: jump to any tenant, workflow or namespace, or run any action."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from textual import actions
from textual.binding import Binding

import tf_memory
from tf_memory import StoreError
from tf_memory.config import StoreChoice
from tf_memory_console.text import Line, labels
from tf_memory_console.text.stores import badge
from tf_memory_console.tui import wording
from tf_memory_console.tui.dialogs.picker import PickerDialog
from tf_memory_console.tui.jobs import Job
from tf_memory_console.tui.keymap import KEYS, bound_on
from tf_memory_console.tui.messages import GoTo, SwitchStore
from tf_memory_console.tui.place import Place, PlaceKind, tenant_place
from tf_memory_console.tui.screens.base import ConsoleScreen
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.stores import Stores
from tf_memory_console.tui.tenant_stats import TenantStats
from tf_memory_console.tui.widgets.bars import key_name
from tf_memory_console.tui.widgets.table import Column, Table

_REDRAW_SECONDS = 0.25
_SWITCH = "Switch store › "


@dataclass(frozen=True, slots=True)
class Choice:
    title: str
    kind: str
    target: Place | StoreChoice | str
    """Where to go, which store to open, or which action to run."""


class PaletteDialog(PickerDialog[Choice]):
    BINDINGS = [Binding("enter", "choose", "Go", priority=True)]

    def __init__(self, screen: ConsoleScreen, stats: TenantStats, stores: Stores | None) -> None:
        columns = [Column("", share=1), Column("", 10, right=True)]
        hint = "a tenant, a workflow, a namespace, a store or an action"
        super().__init__(screen.session, "Go to, or do", hint, Table(columns, _cells, lambda c: c))
        self.choices.say([("Nothing matches", "muted")])
        self._under, self._stats = screen, stats
        self._actions = list(_actions(screen))
        try:
            self._actions += _other_stores(self.session, stores) if stores else ()
        except StoreError as error:
            self.problem.say(wording.failure(error))
        self._tenants = list(stats.tenants)
        self._all: list[Choice] = []
        self._naming = Job(self, screen.show_error)

    def must_wait(self, key: str) -> bool:
        return super().must_wait(key) or (key == "enter" and self._naming.just_started)

    def on_mount(self) -> None:
        self._gather()
        self._naming.start(self._read_names)

    def on_input_changed(self) -> None:
        self.choices.touched = False
        self._narrow()

    def action_choose(self) -> None:
        if (choice := self.choices.current) is None:
            return
        self.close()
        if isinstance(choice.target, Place):
            self.app.post_message(GoTo(choice.target))
        elif isinstance(choice.target, StoreChoice):
            self.app.post_message(SwitchStore(choice.target))
        else:
            self.app.call_later(partial(self.app.run_action, choice.target, self._under))

    async def _read_names(self) -> None:
        """`TenantStats` may not have reached every tenant yet."""
        drawn = time.monotonic()
        self._tenants = await self.session.store.tenants()
        for tenant in () if self.session.metered else self._tenants:
            try:
                await self.session.catalogs.load(tenant)
            except StoreError:
                continue  # it is offered by name, and says what is wrong when it is opened
            if time.monotonic() - drawn > _REDRAW_SECONDS:
                self._gather()
                drawn = time.monotonic()
        self._gather()

    def _gather(self) -> None:
        tenants = self._tenants
        self._all = [Choice(labels.name(name), "tenant", tenant_place(name)) for name in tenants]
        self._all += [*self._actions, Choice("Overview", "screen", Place())]
        for name in tenants:
            facts, title = self._stats.of(name), labels.name(name)
            counted = [workflow.id for workflow in facts.summary.workflows] if facts.summary else []
            for id in dict.fromkeys([*counted, *self.session.catalogs.named_workflows(name)]):
                label = f"{title} › {self.session.catalogs.label(name, id)}"
                self._all.append(Choice(label, "workflow", Place(PlaceKind.MEMORY, name, id)))
            for namespace in facts.namespaces:
                label = f"{title} › {labels.key(namespace)}"
                self._all.append(
                    Choice(label, "namespace", Place(PlaceKind.RECORDS, name, namespace))
                )
        self._narrow()

    def _narrow(self) -> None:
        rank = _ranking(self.typed.value)
        ranked = [(score, choice) for choice in self._all if (score := rank(choice)) is not None]
        ranked.sort(key=lambda pair: pair[0])
        self.choices.show([c for _, c in ranked], cursor=None if self.choices.touched else 0)


def _cells(choice: Choice) -> tuple[Line, Line]:
    title: Line = [(choice.title, "text")]
    if isinstance(choice.target, str):
        key = KEYS[choice.target]
        title = [(key.label, "text"), (f" {key.more}", "muted")]
    if isinstance(store := choice.target, StoreChoice) and store.name is not None:
        title = [(_SWITCH, "text"), *badge(store), ("read-only" * store.read_only, "muted")]
    return title, [(choice.kind, "muted")]


def _other_stores(session: Session, stores: Stores) -> Iterator[Choice]:
    for store in stores.choices():
        if store != session.store.choice:
            name = (
                f"@{store.name}" if store.name else tf_memory.open(store, master_key=False).location
            )
            yield Choice(_SWITCH + labels.name(name), "store", store)


def _actions(screen: ConsoleScreen) -> Iterator[Choice]:
    for action, binding in bound_on(screen).items():
        _, name, parameters = actions.parse(action)
        if name != "palette" and screen.check_action(name, parameters):
            yield Choice(f"{KEYS[action].label} {KEYS[action].more}", key_name(binding), action)


def _ranking(typed: str) -> Callable[[Choice], int | None]:
    """Every word must be there. A whole name goes first, then words that start a word."""
    words = typed.casefold().split()

    def rank(choice: Choice) -> int | None:
        title = choice.title.casefold()
        id = (choice.target.name or "") if isinstance(choice.target, Place) else ""
        if not all(word in title or word in id.casefold() for word in words):
            return None
        if words in (title.split(), title.rpartition("›")[2].split()):
            return -1
        return sum(f" {word}" not in f" {title}" for word in words)

    return rank
