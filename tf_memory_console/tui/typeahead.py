"""Keys that are typed ahead reach the screen and the row that they were meant for.

Textual sends each key to whatever has the focus when it arrives, so the Enter after a quick `d`
would reach the list and not the dialog. Here a key waits for the effect of the one before it.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from typing import Any, TypeAlias

from textual import events
from textual.app import App
from textual.message_pump import MessagePump

Typed: TypeAlias = events.Key | events.Paste

PATIENCE_SECONDS = 1.0
"""Once a key has waited this long, Esc gives up on it."""

_WAYS_OUT = ("escape", "ctrl+c", "ctrl+q")
_RECHECK_SECONDS = 0.004


class TypeAhead:
    def __init__(self, app: App[Any], must_wait: Callable[[str], bool]) -> None:
        self._app = app
        self._must_wait = must_wait
        self._waiting: deque[Typed] = deque()
        self._released: Typed | None = None
        self._task: asyncio.Task[None] | None = None

    @property
    def idle(self) -> bool:
        return self._task is None or self._task.done()

    def admits(self, event: events.Event) -> bool:
        """Whether it is this event's turn. If not, the app is sent it again when it is."""
        if not isinstance(event, Typed) or event.is_forwarded or event is self._released:
            return True
        self._waiting.append(event)
        if self.idle:
            self._task = asyncio.create_task(self._feed())
        return False

    def drop(self) -> None:
        """Forget the waiting keys: something failed, so they were meant for another screen."""
        self._waiting.clear()

    def close(self) -> None:
        if self._task is not None:
            self._task.cancel()

    async def settle(self) -> None:
        """Wait until the focused widget and all above it have handled what they were sent."""
        app = self._app
        while app.is_running and app.screen_stack:
            focus = app.focused or app.screen
            chain = [app, *focus.ancestors_with_self]
            for node in chain * 2:  # a key goes up to its binding, then its action's messages do
                await _handled(node)
            if not app.screen_stack or focus is (app.focused or app.screen):
                return

    async def _feed(self) -> None:
        while self._waiting and self._app.is_running:
            if await self._wait_for_turn():
                await self.settle()  # what was waited for may have posted messages
                if not self._waiting or self._must_wait(_name(self._waiting[0])):
                    continue
            if self._waiting:
                self._released = self._waiting.popleft()
                # An event stops rising at its sender, and the bindings are checked at the top.
                self._app.post_message(self._released.set_sender(self._app))
                await self.settle()

    async def _wait_for_turn(self) -> bool:
        since, waited = time.monotonic(), False
        while self._waiting and self._must_wait(_name(self._waiting[0])):
            names = [_name(event) for event in self._waiting]
            way_out = next((name for name in names[1:] if name in _WAYS_OUT), None)
            if way_out and time.monotonic() - since > PATIENCE_SECONDS:
                for _ in range(names.index(way_out, 1)):
                    self._waiting.popleft()
            await asyncio.sleep(_RECHECK_SECONDS)
            waited = True
        return waited


def _name(event: Typed) -> str:
    return event.key if isinstance(event, events.Key) else "paste"


async def _handled(node: MessagePump) -> None:
    done = asyncio.Event()
    if node.call_later(done.set):
        while not done.is_set() and node.is_running:  # one that is removed never gets to it
            waiting = asyncio.ensure_future(done.wait())
            try:
                await asyncio.wait([waiting], timeout=_RECHECK_SECONDS * 5)
            finally:
                waiting.cancel()
