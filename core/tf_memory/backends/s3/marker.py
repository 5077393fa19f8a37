"""The object that makes a prefix a store, and says if it is a standby, or encrypted.

A put has no condition on another object. So a writer goes by the marker as it was a few seconds
ago, and whoever changes the rules for writers waits for those seconds to pass.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any, Final, NamedTuple

import msgspec

from tf_memory.backends.protocol import Commit
from tf_memory.backends.s3 import names, objects
from tf_memory.backends.s3.bucket import Bucket, FetchedObject
from tf_memory.backends.s3.writer import Writer
from tf_memory.model import sealed
from tf_memory.model.errors import OUTAGES, CorruptError, NewerFormatError, UnknownOutcomeError
from tf_memory.model.sealed import Encryption
from tf_memory.model.standby import Standby, require_writer, unless_promoted

TRUSTED_SECONDS: Final = 5.0

_STANDBY_FORMAT = 1000
"""Added to the format of a standby, which releases that know of none then refuse."""


class _Content(msgspec.Struct, omit_defaults=True):
    format: int
    standby: str | None = None
    encryption: str | None = None


class Records(NamedTuple):
    standby: Standby | None = None
    encryption: Encryption | None = None

    @property
    def format(self) -> int:
        plain = objects.FORMAT if self.encryption is None else sealed.FORMAT
        return plain + (_STANDBY_FORMAT if unless_promoted(self.standby) else 0)

    def encode(self) -> bytes:
        texts = (None if record is None else record.text() for record in self)
        return msgspec.json.encode(_Content(self.format, *texts))

    def refuses_writers_of(self, earlier: "Records") -> bool:
        """Whether a write that went by the earlier ones must no longer land."""
        if unless_promoted(self.standby) and not unless_promoted(earlier.standby):
            return True
        return sealed.sealing_of(self.encryption) not in ("", sealed.sealing_of(earlier.encryption))


class SingleFlight:
    """Runs a coroutine function once for all the callers that arrive while it is running."""

    def __init__(self, work: Callable[[], Awaitable[object]]) -> None:
        self._work = work
        self._task: asyncio.Future[object] | None = None

    async def __call__(self) -> None:
        if self._task is None or self._task.done():
            self._task = asyncio.ensure_future(self._work())
            # Retrieve its error, or asyncio logs it when every caller was cancelled.
            self._task.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.shield(self._task)


class Marker:
    def __init__(self, bucket: Bucket, writer: Writer, *, has_key: bool) -> None:
        self.found = False
        """Whether it has ever been seen."""
        self.load = SingleFlight(self.read)
        self._bucket, self._writer = bucket, writer
        self._has_key = has_key
        self._records = Records()
        self._read_at = -math.inf

    def leave_loop(self) -> None:
        self.load = SingleFlight(self.read)

    @property
    def is_ageing(self) -> bool:
        """Whether a commit should `load` it along with its row, so as not to wait for it later."""
        return self.found and time.monotonic() - self._read_at > 0.8 * TRUSTED_SECONDS

    async def read(self) -> tuple[FetchedObject | None, Records]:
        """As it is now."""
        asked_at, fetched = time.monotonic(), await self._bucket.get(names.MARKER)
        records = Records()
        if fetched is not None:
            records, self.found = self._decode(fetched.data), True
        if asked_at > self._read_at:
            self._records, self._read_at = records, asked_at
        return fetched, records

    async def create(self) -> None:
        if not self.found:
            await self._writer.put_control(names.MARKER, None, Records().encode())
            await self.read()  # another process may have been first

    async def require_writer(self, commit: Commit) -> float:
        """Between the read of a row and its write. Only a standby is asked each time.

        Gives the monotonic time up to which that write is sure to be waited for.
        """
        if commit.follower:
            records = (await self.read())[1]
        else:
            if (unless_promoted(self._records.standby) and commit.wait) or not self._is_trusted:
                await self.load()
            records = self._records
        require_writer(records.standby, commit.follower)
        sealed.require_sealing(sealed.sealing_of(records.encryption), commit.sealing)
        return self._read_at + TRUSTED_SECONDS

    async def confirm(self, commit: Commit, due: float) -> None:
        """After a slow write of a new key, which a change of the encryption may have missed."""
        if commit.sealing and time.monotonic() > due:
            with contextlib.suppress(*OUTAGES):
                await self.load()
            if sealed.sealing_of(self._records.encryption) != commit.sealing:
                raise UnknownOutcomeError(
                    "The store's encryption changed during the write", "Write the key again."
                )

    async def swap(self, record: str, seen: Any, new: Any) -> bool:
        """Replace one of the `Records`."""
        fetched, before = await self.read()
        after, etag = before._replace(**{record: new}), None if fetched is None else fetched.etag
        if getattr(before, record) != seen:
            return False
        if not (is_repeated := record == "encryption" and new == seen):
            if not await self._writer.swap_control(names.MARKER, etag, after.encode()):
                return False
            self.found, self._read_at = True, -math.inf
        # Whoever wrote a record that is repeated may have been killed during this wait.
        if fetched is not None and (is_repeated or after.refuses_writers_of(before)):
            await asyncio.sleep(1.2 * TRUSTED_SECONDS)
        return True

    async def age_mark(self) -> str:
        """Differs once the store has been emptied, or made anew."""
        fetched, (standby, _) = await self.read()
        return f"made {standby.since if standby else fetched and fetched.modified}"

    @property
    def _is_trusted(self) -> bool:
        return time.monotonic() - self._read_at <= TRUSTED_SECONDS

    def _decode(self, data: bytes) -> Records:
        try:
            content = msgspec.json.decode(data, type=_Content)
        except (ValueError, RecursionError):
            raise CorruptError(
                f"{self._bucket.location.url(names.MARKER)} is not the marker of a store",
                "Check the location and AWS_ENDPOINT_URL.",
            ) from None
        records = Records(
            None if content.standby is None else Standby.read(content.standby),
            sealed.given_key(content.encryption, has_key=self._has_key),
        )
        if content.format > records.format:
            raise NewerFormatError(content.format, sealed.FORMAT)
        return records
