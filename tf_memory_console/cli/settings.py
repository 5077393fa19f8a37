"""The options that commands share, and the store that they lead to."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from tf_memory import config
from tf_memory.config import Config, StoreChoice
from tf_memory.model.times import parse_past
from tf_memory_console.master_keys import MasterKeys


@dataclass
class Settings:
    store: str | None = None
    config_file: str | None = None
    recording: str | None = None
    master_key: str | None = field(default=None, repr=False)
    at: str | None = None
    tenant: str | None = None
    workflow: str | None = None
    reason: str | None = None
    into: str | None = None
    if_row: str | None = None
    all_tenants: bool = False
    dry_run: bool = False
    read_only: bool = False
    write: bool = False
    create: bool = False
    live: bool = False
    reveal: bool = False
    json: bool = False
    yes: bool = False

    @cached_property
    def choice(self) -> StoreChoice:
        chosen = config.choose_store(self.store, config_file=self.config_file)
        return config.with_recording(chosen, self.recording)

    @cached_property
    def config(self) -> Config:
        return config.load_for(self.choice, self.config_file)

    @cached_property
    def keys(self) -> MasterKeys:
        return MasterKeys(self.master_key)

    def time(self, now: int, *, local: bool = False) -> datetime | None:
        """The time that --at names, if it was given."""
        return None if self.at is None else parse_past(self.at, now, local=local)

    def require_config(self) -> None:
        """Raise for a mistake in the file now, and not halfway through the work."""
        _ = self.config
