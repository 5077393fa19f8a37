"""What every full screen has: the bars, a filter, a status line, undo, and the way back."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from textual.binding import Binding
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Input, Static

from tf_memory import Address, Changeset, NotFoundError, StoreError
from tf_memory.model.times import SECOND
from tf_memory_console.text import Line, Span, figures, labels
from tf_memory_console.text.stores import ENCRYPTION
from tf_memory_console.tui.jobs import Job
from tf_memory_console.tui.keymap import WRITES, bind
from tf_memory_console.tui.messages import Compare, Refused, Travel
from tf_memory_console.tui.place import Place
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.theme import content
from tf_memory_console.tui.widgets.bars import KeyBar, StandbyBar, TitleBar
from tf_memory_console.tui.widgets.fields import Field
from tf_memory_console.tui.widgets.past_banner import PastBanner
from tf_memory_console.tui.widgets.reader import Reader
from tf_memory_console.tui.widgets.table import Table

if TYPE_CHECKING:
    from tf_memory_console.tui.dialogs.base import Dialog

_FLASH_MS = {"good": 8 * SECOND, "muted": 4 * SECOND}
_LONG_FLASH_MS = 20 * SECOND
_SIGNS = {"good": "✓ ", "warning": "⚠ ", "danger": "✗ "}
_NEED_NO_ROW = {"escape", "q", "ctrl+q", "ctrl+c", "question_mark", "ctrl+p", "slash", "tab"}
_NEED_NO_ROW |= {"shift+tab", "f", "r", "exclamation_mark", "T", "A", "w", "L", "P"}
_ROW_KEYS_IN_FILTER = {"up", "down", "ctrl+a"}
_MAX_JOURNALS_SEARCHED = 200


class ConsoleScreen(Screen[None]):
    AUTO_FOCUS = ""
    KEY_BAR: ClassVar[Sequence[str]] = ()
    """The actions that the key bar offers, the most used first. Help and Quit are added."""
    BINDINGS = [
        *bind("filter", "undo", "zoom", "search_pane", "compare", "present", "refresh", "back"),
        Binding("tab", "app.focus_next", show=False),
        Binding("down", "nudge(1)", show=False),
        Binding("up", "nudge(-1)", show=False),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.filter = Field("/", "text, or a glob such as lock:*", id="filter")
        self.filter.display = False
        self.said = ""
        self._said_until = 0
        self._title_bar = TitleBar(session)
        self.standby_bar = StandbyBar(session)
        self._status = Static(id="status")
        self._action_job = Job(self, self.show_error)
        self._started = False
        self._banner = PastBanner(session) if session.is_past else None
        self.set_class(session.is_past, "past", update=False)

    # What a screen overrides.

    _table: Table[Any]

    @property
    def table(self) -> Table[Any]:
        """The list that the filter and the actions apply to."""
        return self._table

    @property
    def reader(self) -> Reader | None:
        """What the lower pane shows of the row under the cursor."""
        return None

    @property
    def tenant(self) -> str | None:
        return None

    @property
    def workflow(self) -> str | None:
        """The one of `tenant` that is open or under the cursor."""
        return None

    @property
    def typing(self) -> bool:
        return self.focused is self.filter.input

    @property
    def rows_pending(self) -> bool:
        """Whether the rows that a key would act on are still to come."""
        return False

    def body(self) -> Iterator[Widget]:
        raise NotImplementedError

    def place(self) -> Line:
        raise NotImplementedError

    def command_words(self) -> list[str]:
        """The options with which `console` starts here, as nearly as it can."""
        return option_words(tenant=self.tenant)

    def state(self) -> list[Span]:
        return []

    def start(self) -> None:
        self.reload()

    async def first_rows(self) -> None:
        """Wait briefly for the first rows, so that no empty list is painted."""

    def reload(self) -> None:
        """Read again, after a change or on request."""

    def after_change(self, tenants: Sequence[str], show: Address | None) -> None:
        self.reload()

    def poll(self) -> None:
        """Look for the changes of other programs."""

    def zone_changed(self) -> None:
        self.reload()

    def filtered(self, typed: str) -> None:
        raise NotImplementedError

    # What all screens share.

    def compose(self) -> Iterator[Widget]:
        yield self._title_bar
        yield from filter(None, [self._banner])
        yield self.standby_bar
        yield self.filter
        yield from self.body()
        yield self._status
        yield KeyBar()

    async def on_mount(self) -> None:
        self.start()
        if self.focused is None:
            self.set_focus(self.table)
        await self.first_rows()
        self.update_title()
        self._started = True

    @property
    def busy(self) -> bool:
        """Whether an action is still reading what it needs."""
        return self._action_job.running

    def must_wait(self, key: str) -> bool:
        """Whether a key has to wait, because what it is meant for is not there yet."""
        if not self._started or (self.reader is not None and self.reader.must_wait(key)):
            return True
        if self.busy:
            return key not in ("escape", "ctrl+q", "ctrl+c")
        if self.typing:
            return self.rows_pending and key in _ROW_KEYS_IN_FILTER
        return self.rows_pending and key not in _NEED_NO_ROW

    def tick(self) -> None:
        self.table.tick()
        self.standby_bar.update()
        if self.said and self.session.present.store.now() >= self._said_until:
            self.flash("")

    def update_title(self) -> None:
        state = self.state()
        if self._banner is not None:
            self._banner.show(self.tenant)
        if encryption := self.session.present.encryption:
            state = [ENCRYPTION[encryption], (" · ", "muted"), *state]
        if not self.session.present.writable(self.tenant):
            state = [("⊘ READ-ONLY", "key"), (" · ", "muted"), *state]
        zone = figures.shown(self.session.store.now()).tzname() or ""
        self._title_bar.show(self.place(), [*state, (zone, "muted")])

    def flash(self, text: str, role: str = "muted") -> None:
        """Say something that is safe to draw on the status line, for a while."""
        self.said = text
        self._said_until = self.session.present.store.now() + _FLASH_MS.get(role, _LONG_FLASH_MS)
        self._status.update(content([(_SIGNS.get(role, "") + text, role)]))

    def show_error(self, error: StoreError) -> None:
        self.flash(labels.problem(error), "danger")
        self.post_message(Refused())

    def start_action(self, read: Callable[[], Awaitable[None]]) -> None:
        """Do the reading that an action needs. Later keys wait for it, and Esc gives it up."""
        self._action_job.start(read)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "nudge":
            return self.typing
        if action == "present":
            return self.session.is_past
        if action == "compare":
            return self.tenant is not None
        if action in ("zoom", "search_pane"):
            return self.reader is not None or self.zoomed
        return self.offers(action)

    def offers(self, action: str) -> bool:
        return action not in WRITES or self.session.writable(self.tenant)

    def action_filter(self) -> None:
        self.filter.display = True
        self.set_focus(self.filter.input)

    @property
    def zoomed(self) -> bool:
        return self.has_class("zoomed")

    def action_zoom(self) -> None:
        reader = None if self.zoomed else self.reader
        self._zoom(reader)
        self.set_focus(self.table if reader is None else reader.viewer)

    def action_search_pane(self) -> None:
        if self.reader is not None:
            self.reader.action_search()

    def on_descendant_focus(self) -> None:
        if self.zoomed and self.focused is not None and self.focused.has_class("aside"):
            self._zoom(None)

    def arrange_panes(self) -> None:
        """Share the rows out anew."""

    def _zoom(self, reader: Reader | None) -> None:
        self.set_class(reader is not None, "zoomed", update=False)
        for pane in self.query(".pane"):
            pane.set_class(reader is not None and pane not in reader.ancestors_with_self, "aside")
        self.arrange_panes()

    def action_nudge(self, rows: int) -> None:
        self.table.action_move(rows)

    def action_refresh(self) -> None:
        self.reload()

    def stop(self) -> bool:
        """Give up slow work. False if there is none."""
        if not self.busy:
            return False
        self._action_job.cancel()
        self.flash("Stopped.")
        return True

    def action_back(self) -> None:
        if self.stop():
            return
        if self.zoomed:
            self.action_zoom()
        elif self.filter.display:
            self.clear_filter()
            self.set_focus(self.table)
            self.filtered("")
        else:
            self.leave()

    def leave(self) -> None:
        self.app.pop_screen()

    def clear_filter(self) -> None:
        with self.filter.input.prevent(Input.Changed):
            self.filter.input.value = ""
        self.filter.display = False

    def on_input_changed(self) -> None:
        self.filtered(self.filter.value)

    def on_input_submitted(self) -> None:
        self.submit_filter()

    def submit_filter(self) -> None:
        self.set_focus(self.table)
        self.filter.display = bool(self.filter.value)

    async def on_table_chosen(self) -> None:
        # Not a simulated Enter: that would queue behind typed keys, and confirm their dialog.
        if self.is_active and (enter := self.active_bindings.get("enter")):
            await self.app.run_action(enter.binding.action, enter.node)

    def action_undo(self) -> None:
        self.start_action(self._offer_undo)

    def undo_scope(self) -> Sequence[str]:
        """The tenants in which to look for my last change, besides those that I changed here."""
        return []

    async def _offer_undo(self) -> None:
        session = self.session
        names = dict.fromkeys([*session.changed_tenants, *self.undo_scope()])
        if not self.undo_scope():
            if not session.metered and len(await session.store.tenants()) <= _MAX_JOURNALS_SEARCHED:
                names = {}
            elif not names:
                self.flash("Looking for your last change in every tenant… Esc stops.")
        try:
            operator = session.operator
            found = await (operator.latest_changeset(names) if names else operator.changeset())
        except NotFoundError:
            self.flash("You have no change to undo here.", "warning")
            self.post_message(Refused())
        else:
            await self.confirm_undo(found)

    async def confirm_undo(self, changeset: Changeset) -> None:
        from tf_memory_console.tui.dialogs.undo import UndoDialog

        await UndoDialog(self.session, changeset).open()

    def action_present(self, said: str = "") -> None:
        self.app.post_message(Travel(self.session.present, Place(), None, said=said))

    def action_compare(self) -> None:
        self.app.post_message(Compare(self.tenant or "", self.workflow))

    def open_dialog(self, dialog: "Dialog") -> None:
        """Once it has read what it shows."""
        self.start_action(dialog.open)


def option_words(**names: str | None) -> list[str]:
    """Up to the first name that is absent, or that no command line can hold."""
    words: list[str] = []
    for option, name in names.items():
        if name is None or "\0" in name:
            break
        # Apart, a name that starts with a dash could be taken for an option.
        words += [f"--{option}={name}"] if name.startswith("-") else [f"-{option[0]}", name]
    return words
