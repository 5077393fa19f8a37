"""Which store is meant, and what the two files say of it. See docs/reference/configuration.md."""

from tf_memory.config.choosing import (
    MASTER_KEY_VARIABLE,
    RECORDING_VARIABLE,
    STORE_VARIABLE,
    choose_store,
    master_key_of,
    named_stores,
    names_a_hosts_file,
    with_recording,
)
from tf_memory.config.triggerfish_file import FILE_NAME, MAX_FILE_BYTES, Config, load, load_for
from tf_memory.model.choice import StoreChoice

__all__ = [
    "FILE_NAME",
    "MASTER_KEY_VARIABLE",
    "MAX_FILE_BYTES",
    "RECORDING_VARIABLE",
    "STORE_VARIABLE",
    "Config",
    "StoreChoice",
    "choose_store",
    "load",
    "load_for",
    "master_key_of",
    "named_stores",
    "names_a_hosts_file",
    "with_recording",
]
