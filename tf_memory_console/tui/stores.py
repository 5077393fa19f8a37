"""The stores that one console can switch between, and the options that each is opened with."""

import contextlib
from dataclasses import dataclass

import tf_memory
from tf_memory import BusyError, config
from tf_memory.config import StoreChoice
from tf_memory_console.tui.session import Session


@dataclass(frozen=True, slots=True)
class Stores:
    """`read_only` holds for all of them, and `config_file`, an absolute path, for the first."""

    first: StoreChoice
    read_only: bool = False
    config_file: str | None = None

    def choices(self) -> list[StoreChoice]:
        """Raises InputError for a mistake in the user's file."""
        return [*[self.first] * (self.first.name is None), *config.named_stores().values()]

    async def open(
        self,
        choice: StoreChoice,
        *,
        live: bool = False,
        writable: bool = False,
        needed: bool = True,
    ) -> Session:
        """Raises StoreError if a store that was named is not there, or a file is no database.

        Unless `needed`, it is not checked: a store that is gone may still have a past to show.
        """
        config_file = self.config_file if choice == self.first else None
        rules = config.load_for(choice, config_file)
        store = tf_memory.open(choice, read_only=self.read_only, writable=writable)
        try:
            if choice.named and needed:
                await store.require_exists()
            if needed and (sole := await store.sole_tenant()) is not None:
                with contextlib.suppress(BusyError):  # the console waits for a lock by itself
                    await store.tenant(sole).catalog()
        except BaseException:
            await store.close()
            raise
        session = Session(store, config=rules, live=live)
        session.options += ["--read-only"] * self.read_only
        session.options += [] if config_file is None else ["--config", config_file]
        return session
