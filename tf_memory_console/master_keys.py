"""Which master key opens which store, where a command or a console has several stores."""

import os
from typing import Any

import tf_memory
from tf_memory import MasterKey, MasterKeyError, Store, config
from tf_memory.config import StoreChoice


class MasterKeys:
    """Those of one run. A source is asked once, however many stores it opens."""

    def __init__(self, given: str | None = None) -> None:
        self._given = given
        self._by_source: dict[object, MasterKey] = {}

    def at(self, source: str | None) -> MasterKey | None:
        return self._shared(None if source is None else MasterKey(source))

    def of(self, choice: StoreChoice) -> MasterKey | None:
        """The first of --master-key, the named store's own, and the variable."""
        return self._shared(config.master_key_of(choice, self._given))

    async def open_other(
        self, choice: StoreChoice, first: MasterKey | None, **options: Any
    ) -> Store:
        """A store beside the first: with its own key, else with the `first` key if it needs one."""
        if (own := self.at(choice.master_key)) is not None:
            return tf_memory.open(choice, master_key=own, **options)
        return await open_even_if_plain(choice, first, **options)

    def _shared(self, key: MasterKey | None) -> MasterKey | None:
        return key and self._by_source.setdefault(key.source, key)


async def open_even_if_plain(choice: StoreChoice, key: MasterKey | None, **options: Any) -> Store:
    """For a key that may be meant for another store. A plain store is opened without it."""
    store = tf_memory.open(choice, master_key=key or False, **options)
    if key and store.as_of is None and _is_lost_file_of_a_host(store.absolute_location):
        await store.close()  # any other new store would be encrypted
        return tf_memory.open(choice, master_key=False, **options)
    if key is None or not await is_refused(store):
        return store
    plain = tf_memory.open(choice, master_key=False, **options)
    if not await is_refused(plain):
        return plain
    return tf_memory.open(choice, master_key=key, **options)  # its first use says what is wrong


def _is_lost_file_of_a_host(location: str) -> bool:
    return config.names_a_hosts_file(location) and not os.path.exists(location)


def key_option(error: MasterKeyError, option: str) -> None:
    """Have the hint name the option that gives the key of a second store."""
    error.hint = error.hint.replace(f"master_key= or {config.MASTER_KEY_VARIABLE}", option)


async def is_refused(store: Store) -> bool:
    """Whether it has a key and is plain, or is encrypted and lacks its key. Then it is closed."""
    try:
        await store.exists()
    except MasterKeyError:
        await store.close()
        return True
    except tf_memory.StoreError:  # its first use reports that
        return False
    except BaseException:
        await store.close()
        raise
    return False
