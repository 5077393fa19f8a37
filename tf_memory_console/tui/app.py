"""The app: it wires the screens to the clock, the keyboard and each other.

Here and in the screens, what the first paint does not need is imported when it is first used.
"""

import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from textual import events
from textual.app import App
from textual.binding import Binding
from textual.driver import Driver

from tf_memory import Address, MasterKeyError
from tf_memory_console.text import figures, plain
from tf_memory_console.text.stores import command_line
from tf_memory_console.tui import wording
from tf_memory_console.tui.jobs import Job
from tf_memory_console.tui.keymap import KEYS, bind
from tf_memory_console.tui.messages import Changed, Compare, GoTo, Refused, SwitchStore, Travel
from tf_memory_console.tui.place import HOME, Place
from tf_memory_console.tui.screens.base import ConsoleScreen
from tf_memory_console.tui.screens.browser import BrowserScreen
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.stores import Stores
from tf_memory_console.tui.theme import DARK, LIGHT, use_themes
from tf_memory_console.tui.typeahead import TypeAhead

if TYPE_CHECKING:
    from tf_memory_console.tui.dialogs.base import Dialog

_TICK_SECONDS = 1.0
_UNDECODED = re.compile(r"[\udc80-\udcff]")
_STORE_CELLS = 30


class Console(App[None], inherit_bindings=False):
    """It closes the session's store when it ends."""

    TITLE = "TF Memory"
    CSS_PATH = "console.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS = [
        *bind(*(action for action in KEYS if action.startswith("app."))),
        Binding("ctrl+q", "app.quit", show=False, priority=True),
    ]

    def __init__(
        self,
        session: Session,
        place: Place | None = None,
        key: Address | None = None,
        *,
        dark: bool = True,
        stores: Stores | None = None,
    ) -> None:
        super().__init__()
        self.session = session.present
        """Of the live store. A screen has its own, which may be of the past."""
        self._first_session = session
        self.stores = stores
        self.next_session: Session | None = None
        """Set if it ended so that another store is shown."""
        self.lost_key: MasterKeyError | None = None
        """Set if it ended because the store was encrypted while it was open."""
        self._drafts_warned_of: dict[Address, str] = {}
        self.crash: Exception | None = None
        self.quit_by_operator = False
        self.typeahead = TypeAhead(self, self._must_wait)
        self._state_job = Job(self)
        self._start = place or HOME, key
        self.animation_level = "none"
        use_themes(self, dark)

    @property
    def main_screen(self) -> ConsoleScreen:
        """The full screen that is showing, perhaps under a dialog."""
        return [*self._full_screens()][-1]

    def get_default_screen(self) -> BrowserScreen:
        place, key = self._start
        self.browser = BrowserScreen(
            self.session, place, None if self._first_session.is_past else key
        )
        self._present_browser = self.browser
        return self.browser

    def get_driver_class(self) -> type[Driver]:
        if sys.platform == "win32":
            return super().get_driver_class()
        from tf_memory_console.tui.terminal import TerminalDriver

        return TerminalDriver

    def on_mount(self) -> None:
        if self._first_session.is_past:
            self.browser = BrowserScreen(self._first_session, *self._start)
            self.push_screen(self.browser)
        if self.session.drafts:
            keys = wording.draft_keys(self.session.drafts)
            self._warn(f"Your draft of {keys} was kept. In that editor, ctrl+r brings it back.")
        self._state_job.start(self._read_state)
        self.refresh_timers = (
            self.set_interval(_TICK_SECONDS, self.tick),
            self.set_interval(self.session.poll_seconds, self.poll),
        )

    async def on_unmount(self) -> None:
        figures.Zone.local = False
        self.typeahead.close()
        self.workers.cancel_all()
        if self.browser.session.is_past:
            await self.browser.session.close()
        await self.session.close()

    async def on_event(self, event: events.Event) -> None:
        if not self.typeahead.admits(event):
            return
        typed = event.character if isinstance(event, events.Key) else getattr(event, "text", "")
        if _UNDECODED.search(typed or ""):
            said = "That was left out: the terminal sent it in another encoding than the locale's."
            self.on_refused(Refused(said))
        else:
            await super().on_event(event)

    def tick(self) -> None:
        if self.is_running and self.screen_stack:
            self.main_screen.tick()
            for dialog in self._dialogs()[-1:]:
                dialog.tick()

    def poll(self) -> None:
        if self.is_running and self.screen_stack:
            self.session.seen.start_if_cheap()
            self.main_screen.poll()
            if self._state_job.is_due() and (self.session.standby or not self.session.metered):
                self._state_job.start(self._read_state)

    async def on_travel(self, event: Travel) -> None:
        """The past is a second browser, on top of the present's screens."""
        with self.batch_update():
            await self._leave_past()
            if event.session.is_past:
                self.browser = BrowserScreen(event.session, event.place, event.key)
                self.browser.detail.history = event.history
                await self.push_screen(self.browser)
        if event.said:
            self.main_screen.flash(event.said)

    async def on_changed(self, event: Changed) -> None:
        if self.browser.session.is_past and event.tenants:  # something was put back
            place, key = self.browser.here()
            await self._leave_past()
            self.on_go_to(GoTo(place, event.show and key))
        before = self.session.changed_tenants
        self.session.changed_tenants = list(dict.fromkeys([*event.tenants, *before]))
        for screen in self._full_screens():
            screen.after_change(event.tenants, event.show)
        store = plain(self.session.store_title(_STORE_CELLS)).strip()
        self.main_screen.flash(f"{event.said} Store: {store}", event.role)

    def on_refused(self, event: Refused) -> None:
        self.typeahead.drop()
        if event.said:
            self._warn(event.said)

    def on_go_to(self, event: GoTo) -> None:
        self._back_to_browser()
        self.browser.go_to(event.place, event.key)
        self.browser.detail.search_in(event.key, event.wanted)

    def on_switch_store(self, event: SwitchStore) -> None:
        async def switch() -> None:
            assert self.stores is not None
            self.next_session = await self.stores.open(event.choice)
            self.next_session.appearance = self.current_theme.dark, figures.Zone.local
            self.quit_by_operator = True
            self.exit_keeping_drafts()

        self.main_screen.flash("Opening… Esc stops.")
        self.main_screen.start_action(switch)

    def action_copy_command(self) -> None:
        words = *self.main_screen.command_words(), *self.main_screen.session.options
        command = command_line(self.session.store, "console", *words)
        self.copy_to_clipboard(command)
        self.main_screen.flash(f"Copied: {command}", "good")

    def on_compare(self, event: Compare) -> None:
        from tf_memory_console.tui.screens.compare_with import CompareWithDialog

        self.main_screen.open_dialog(
            CompareWithDialog(self.browser.session, event.tenant, event.workflow)
        )

    async def action_quit(self) -> None:
        drafts = self._drafts()
        if drafts and drafts != self._drafts_warned_of:
            self._drafts_warned_of = drafts
            keys = wording.draft_keys(drafts)
            self._warn(f"Your draft of {keys} is not saved. Quit again to discard it.")
        else:
            self.session.drafts, self.quit_by_operator = {}, True
            self.exit()

    def action_workflows(self) -> None:
        self.on_go_to(GoTo(HOME))

    def action_find(self) -> None:
        from tf_memory_console.tui.screens.everywhere import FindScreen

        if isinstance(self.screen, FindScreen):
            self.screen.action_search()
        else:
            self._open(FindScreen(self.browser.session))

    def action_all_keys(self) -> None:
        from tf_memory_console.tui.screens.everywhere import AllKeysScreen

        self._open(AllKeysScreen(self.browser.session))

    async def action_activity(self) -> None:
        from tf_memory_console.tui.screens.activity import ActivityScreen

        await self._leave_past()
        self._open(ActivityScreen(self.session))

    def action_doctor(self) -> None:
        from tf_memory_console.tui.screens.doctor import DoctorScreen

        self._open(DoctorScreen(self.browser.session))

    def action_retention(self) -> None:
        from tf_memory_console.tui.screens.retention import RetentionScreen

        self._open(RetentionScreen(self.browser.session, first=self.browser.at.tenant))

    def action_palette(self) -> None:
        from tf_memory_console.tui.screens.palette import PaletteDialog

        self.push_screen(PaletteDialog(self.main_screen, self.browser.stats, self.stores))

    def action_help(self) -> None:
        from tf_memory_console.tui.screens.help import HelpDialog

        self.push_screen(HelpDialog(self.main_screen))

    def action_switch_theme(self) -> None:
        self.theme = LIGHT if self.current_theme.dark else DARK

    def action_switch_zone(self) -> None:
        figures.Zone.local = not figures.Zone.local
        for screen in self._full_screens():
            screen.update_title()
            screen.zone_changed()

    def exit_keeping_drafts(self) -> None:
        """End without asking. What is being typed joins the session's drafts."""
        self.session.drafts = self._drafts()
        self.exit()

    async def _read_state(self) -> None:
        session = self.session
        was = session.standby, session.encryption
        try:
            await session.store.exists()
        except MasterKeyError as error:
            is_first = self.stores is not None and session.store.choice == self.stores.first
            if is_first and session.store.master_key is None and not self._drafts():
                self.lost_key, self.quit_by_operator = error, True
                self.exit()
            raise
        session.standby = await session.store.standby()
        await session.read_encryption()
        for screen in self._full_screens() if was != (session.standby, session.encryption) else ():
            screen.standby_bar.update()
            screen.update_title()
            screen.refresh_bindings()

    def _dialogs(self) -> "list[Dialog]":
        return [cast("Dialog", screen) for screen in self.screen_stack if screen.is_modal]

    def _drafts(self) -> dict[Address, str]:
        typed = {at: text for each in self._dialogs() for at, text in each.drafts().items()}
        return self.session.drafts | typed

    def _warn(self, said: str) -> None:
        if not any(dialog.warn(said) for dialog in self._dialogs()[-1:]):
            self.main_screen.flash(said, "warning")

    def _handle_exception(self, error: Exception) -> None:
        self.crash = self.crash or error
        super()._handle_exception(error)

    def _fatal_error(self) -> None:
        self.panic()

    def panic(self, *renderables: object) -> None:
        """Without Textual's report, which prints local variables: values and passwords."""
        self.session.drafts = self._drafts()
        super().panic()

    def _open(self, screen: ConsoleScreen) -> None:
        if type(self.screen) is not type(screen):
            self._back_to_browser()
            self.push_screen(screen)

    def _back_to_browser(self) -> None:
        while self.screen is not self.browser:
            self.pop_screen()

    async def _leave_past(self) -> None:
        if (session := self.browser.session).is_past:
            while self.browser in self.screen_stack:
                await self.pop_screen()
            self.browser = self._present_browser
            await session.close()

    def _full_screens(self) -> Iterator[ConsoleScreen]:
        return (screen for screen in self.screen_stack if isinstance(screen, ConsoleScreen))

    def _must_wait(self, key: str) -> bool:
        return not self.screen_stack or cast("ConsoleScreen | Dialog", self.screen).must_wait(key)
