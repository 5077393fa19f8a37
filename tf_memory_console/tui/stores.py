"""The stores that one console can switch between, and the options that each is opened with."""

import contextlib
from dataclasses import dataclass, field

import tf_memory
from tf_memory import BusyError, MasterKeyError, StoreError, config
from tf_memory.config import StoreChoice
from tf_memory_console.master_keys import MasterKeys
from tf_memory_console.tui.session import Session


@dataclass(frozen=True, slots=True)
class Stores:
    """`read_only` holds for all of them, and `config_file`, an absolute path, for the first."""

    first: StoreChoice
    read_only: bool = False
    config_file: str | None = None
    keys: MasterKeys = field(default_factory=MasterKeys)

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
        """Raises StoreError if a store that was named is not there, or a file is no database;
        MasterKeyError if the key does not fit.

        Unless `needed`, it is not checked: a store that is gone may still have a past to show.
        """
        config_file = self.config_file if choice == self.first else None
        rules = config.load_for(choice, config_file)
        key, read_only = self.keys.of(self.first), self.read_only
        if choice == self.first:
            store = tf_memory.open(choice, read_only=read_only, writable=writable, master_key=key)
        else:
            store = await self.keys.open_other(choice, key, read_only=read_only, writable=writable)
        session = Session(store, config=rules, live=live)
        try:
            if needed:
                await _require_its_key(session)
            if choice.named and needed:
                await store.require_exists()
            if needed and (sole := await store.sole_tenant()) is not None:
                with contextlib.suppress(BusyError):  # the console waits for a lock by itself
                    await store.tenant(sole).catalog()
        except BaseException:
            await store.close()
            raise
        session.options += ["--read-only"] * self.read_only
        session.options += [] if config_file is None else ["--config", config_file]
        return session


async def _require_its_key(session: Session) -> None:
    try:
        await session.store.exists()
        await session.read_encryption()
    except MasterKeyError:
        raise
    except StoreError:  # the console shows it, and tries again
        return
