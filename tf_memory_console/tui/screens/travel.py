"""Going to a past time, stepping from change to change, and putting something back."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from tf_memory import Address, Selection
from tf_memory.model.times import to_datetime
from tf_memory_console.text import labels
from tf_memory_console.tui.keymap import bind
from tf_memory_console.tui.messages import GoTo, Refused, Travel
from tf_memory_console.tui.place import Place, PlaceKind, place_of, tenant_place
from tf_memory_console.tui.screens.base import ConsoleScreen

_IN_THE_PAST = ("put_back", "step(True)", "step(False)", "go_to_time", "history", "mark")


class TravelScreen(ConsoleScreen):
    BINDINGS = [
        *bind("go_to_time", "put_back"),
        *bind("step(True)", "step(False)", "step_all(True)", "step_all(False)"),
    ]

    @property
    def address(self) -> Address | None:
        """Of the key under the cursor."""
        return None

    @property
    def marked_keys(self) -> Selection | None:
        return None

    @property
    def shows_history(self) -> bool:
        return False

    @property
    def last_good(self) -> int | None:
        """The time to offer first."""
        return None

    @property
    def wanted(self) -> str:
        """The text in its value that put this key on the list."""
        return ""

    @property
    def first_keys(self) -> Sequence[str]:
        """Ahead of the key bar's usual ones."""
        if self.session.is_past:
            return _IN_THE_PAST
        return ("go_to_time", "step(True)", "zoom") if self.shows_history else ()

    def here(self) -> tuple[Place, Address | None]:
        """The place and the key of the row under the cursor."""
        if (address := self.address) is not None:
            return place_of(address), address
        if self.tenant is not None and self.workflow is not None:
            return Place(PlaceKind.MEMORY, self.tenant, self.workflow), None
        return Place() if self.tenant is None else tenant_place(self.tenant), None

    def offers(self, action: str) -> bool:
        if action == "put_back":
            return self.session.present.writable(self.tenant)
        return super().offers(action)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("step", "step_all"):
            return self.tenant is not None and (self.session.is_past or parameters != (False,))
        if action == "put_back" and not self.session.is_past:
            return False
        if action == "put_back" and self.address is None and self.workflow is None:
            return self.marked_keys is not None and self.offers(action)
        return super().check_action(action, parameters)

    def action_go_to(self) -> None:
        self.app.post_message(GoTo(*self.here(), self.wanted))

    def action_go_to_time(self) -> None:
        from tf_memory_console.tui.dialogs.time import TimeDialog

        arrive = partial(self._arrival, *self.here())
        self.open_dialog(TimeDialog(self.session, self.tenant, self.last_good, arrive))

    def action_step(self, backwards: bool) -> None:
        self.start_action(partial(self._step, backwards, self.here()[1]))

    def action_step_all(self, backwards: bool) -> None:
        self.start_action(partial(self._step, backwards, None))

    def action_put_back(self) -> None:
        from tf_memory_console.tui.dialogs.rewind import RewindDialog

        keys = self.marked_keys or list(filter(None, [self.address]))
        workflow = self.workflow if self.address is None else self.address.workflow
        self.open_dialog(RewindDialog(self.session, keys, self.tenant or "", workflow))

    async def _step(self, backwards: bool, key: Address | None) -> None:
        from tf_memory import past
        from tf_memory_console.text.past import NO_RECORDING

        store = self.session.present.store
        if await past.extent(store) is None:
            self.post_message(Refused(NO_RECORDING))
            return
        time = await past.neighbour(
            store.tenant(self.tenant or ""),
            to_datetime(self.session.store.now()),
            backwards=backwards,
            workflow=self.workflow if key is None else key.workflow,
            key=key.key if key else None,
        )
        what = "here" if key is None else f"of {labels.key(key.key)}"
        if time is not None:
            self.app.post_message(await self._arrival(*self.here(), time))
        elif backwards:
            self.post_message(Refused(f"The recording has no earlier change {what}."))
        else:
            self.action_present(f"No later change {what} is recorded: this is the present.")

    async def _arrival(self, place: Place, key: Address | None, time: datetime) -> Travel:
        return Travel(await self.session.at(time), place, key, self.shows_history)
