"""Starting and ending the console. What was named is checked before the screen opens."""

import asyncio
import contextlib
import gc
import os
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import tf_memory
from tf_memory import Address, InexactWarning, MasterKeyError, MissingKeyError, Store, config
from tf_memory.config import StoreChoice
from tf_memory.editing import Rescue, without_secrets
from tf_memory.model.times import system_clock
from tf_memory_console.master_keys import MasterKeys, is_refused
from tf_memory_console.text import figures
from tf_memory_console.text.visible import visible
from tf_memory_console.tui import wording
from tf_memory_console.tui.paging import peek
from tf_memory_console.tui.place import HOME, Place, PlaceKind, place_of
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.stores import Stores

_STARTING_SECONDS = 0.5
_SECONDS_TO_LEAVE = 8
_ENDING_SIGNALS = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP")


def run_console(
    location: str | os.PathLike[str] | StoreChoice | None,
    *,
    read_only: bool = False,
    config_file: str | None = None,
    master_key: str | None = None,
    live: bool = False,
    writable: bool = False,
    tenant: str | None = None,
    workflow: str | None = None,
    key: str | None = None,
    at: datetime | None = None,
) -> None:
    """Raises StoreError for a wrong start, and SystemExit after a signal.

    If two stores could be meant, it asks which; if the store stays locked, it asks for its key.
    """

    file = config_file and os.path.abspath(os.path.expanduser(config_file))

    async def run() -> None:
        choice = config.choose_store(location, config_file=config_file)
        chosen = await _ask_which(choice) if choice.rival else choice
        if chosen is None:
            return None
        chosen = config.with_recording(chosen, choice.recording)
        source = master_key
        while True:
            stores = Stores(chosen, read_only, file, MasterKeys(source))
            try:
                session = await stores.open(chosen, live=live, writable=writable, needed=at is None)
                return await show_each(session, stores)
            except MasterKeyError as error:
                source = await _ask_for_key(chosen, error) or source

    async def show_each(session: Session | None, stores: Stores) -> None:
        names, time = (tenant, workflow, key), at
        while session is not None:
            store = session.store
            async with contextlib.AsyncExitStack() as opened:
                opened.push_async_callback(store.close)
                if time is not None:
                    session = await session.at(time)
                    opened.push_async_callback(session.close)
                with warnings.catch_warnings(action="ignore", category=InexactWarning):
                    start = await find_start(session.store, *names)  # the banner gives the doubts
                session = await _show(session, *start, Rescue(store), stores)
            names, time = (None, None, None), None

    asyncio.run(run())


def run_demo(*, read_only: bool = False) -> None:
    from tf_memory_console import demo

    async def run(folder: Path, recording: Path) -> None:
        await demo.seed(folder, system_clock, recording)
        async with tf_memory.open(
            folder, durable=False, recording=recording, master_key=False
        ) as engine:
            tasks = [*map(asyncio.create_task, (demo.traffic(engine), demo.record(engine)))]
            try:
                store = tf_memory.open(
                    folder, read_only=read_only, recording=recording, master_key=False
                )
                await _show(Session(store, title="demo"))
            finally:
                for task in tasks:
                    task.cancel()
                    with contextlib.suppress(asyncio.CancelledError):
                        await task

    with tempfile.TemporaryDirectory(prefix="tf-memory-demo-") as folder:
        asyncio.run(run(Path(folder, "tenants"), Path(folder, "recording")))


async def find_start(
    store: Store, tenant: str | None, workflow: str | None, key: str | None
) -> tuple[Place, Address | None]:
    if tenant is None and workflow is None and key is None:
        return HOME, None
    handle = await store.find_tenant(tenant)
    id = None if workflow is None else await handle.find_workflow(workflow)
    if key is None:
        return Place(PlaceKind.TENANT if id is None else PlaceKind.MEMORY, handle.name, id), None
    address = Address(handle.name, id, key)
    if await peek(handle, address) is None:
        hint = "Check its name." if id else "Without --workflow, a key is a record's."
        raise MissingKeyError("There is no such key", hint).at(handle.name, address.ref)
    return place_of(address), address


async def _ask_which(choice: StoreChoice) -> StoreChoice | None:
    from tf_memory_console.tui.which_store import WhichStore

    location = await WhichStore(choice, dark=_is_dark()).run_async()
    return None if location is None else config.choose_store(location)


async def _ask_for_key(choice: StoreChoice, error: MasterKeyError) -> str:
    """A source, or nothing for the same again. Raises the error if the operator gives up."""
    from tf_memory_console.tui.locked_store import LockedStore

    store = tf_memory.open(choice, read_only=True, master_key=False)
    is_locked = await is_refused(store)
    await store.close()
    screen = LockedStore(store, error, dark=_is_dark())
    if not is_locked or (source := await screen.run_async()) is None:
        raise error
    return source


def _is_dark() -> bool:
    return os.environ.get("TF_MEMORY_THEME") != "light"


async def _show(
    session: Session,
    place: Place | None = None,
    key: Address | None = None,
    rescue: Rescue | None = None,
    stores: Stores | None = None,
) -> Session | None:
    """Returns if the operator quit, or with the store to switch to. Only a quit drops drafts."""
    gc.disable()  # start-up makes no garbage, so collecting would only slow it down
    from tf_memory_console.tui.app import Console

    loop = asyncio.get_running_loop()
    loop.call_later(_STARTING_SECONDS, _enable_gc)
    dark, local = session.appearance or (_is_dark(), figures.Zone.starts_local())
    app = Console(session, place, key, dark=dark, stores=stores)
    figures.Zone.local, session = local, session.present
    received: list[int] = []

    def leave(number: int) -> None:
        received.append(number)
        app.exit_keeping_drafts()
        _keep_drafts(session, rescue)  # at once, as a write may hold up the end

    if rescue is not None and not session.store.read_only:
        session.drafts = rescue.take()
    _leave_on_signals(leave)
    try:
        await app.run_async()
    finally:
        gc.enable()
        if said := _keep_drafts(session, rescue):
            with contextlib.suppress(OSError):  # the terminal may be gone
                print(said, file=sys.stderr)
    if received:
        raise SystemExit(128 + received[0])
    if not app.quit_by_operator:
        crash = app.crash or RuntimeError("The console ended by itself")
        # The command line takes a broken pipe for a reader that has seen enough.
        raise OSError(str(crash)) if isinstance(crash, BrokenPipeError) else crash
    if app.lost_key is not None:
        raise app.lost_key
    return app.next_session


def _keep_drafts(session: Session, rescue: Rescue | None) -> str:
    """Gives what the operator should be told, if anything."""
    if rescue is None:
        return ""
    failed, lines = rescue.keep(session.drafts), []
    for at, cause in failed.items():
        lead = f"Your draft of {wording.draft_keys([at])} is not saved"
        text = without_secrets(at.key, session.drafts[at])
        lines += [f"{lead}, and cannot be kept ({cause}). It was:", text]
    if kept := [at for at in session.drafts if at not in failed]:
        lines.append(
            f"Your draft of {wording.draft_keys(kept)} is not saved. The next console on this "
            f"store has it; until then it is in {rescue.folder}, without its secrets."
        )
    return visible("\n".join(lines), multiline=True, edges=False)


def _enable_gc() -> None:
    gc.freeze()
    gc.enable()


def _leave_on_signals(leave: Callable[[int], None]) -> None:
    """Leave in good order, finishing the writes and restoring the terminal."""
    loop = asyncio.get_running_loop()

    def handle(number: int, _: object) -> None:
        if sys.platform != "win32":  # drawing on a terminal that takes nothing blocks for ever
            signal.alarm(_SECONDS_TO_LEAVE)
        if not loop.is_closed():
            loop.call_soon_threadsafe(leave, number)

    ending = (each for each in signal.Signals if each.name in _ENDING_SIGNALS)
    for number in ending:
        signal.signal(number, handle)
