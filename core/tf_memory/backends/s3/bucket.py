"""Requests to the bucket, each with a bounded wait. botocore blocks, so they run in threads."""

import asyncio
import base64
import hashlib
import math
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from typing import Any, Final, NamedTuple, TypeAlias, TypeVar

from botocore.exceptions import ClientError

from tf_memory.backends.s3.client import Client
from tf_memory.backends.s3.errors import RequestError
from tf_memory.backends.s3.location import Location
from tf_memory.backends.s3.retry import Retry
from tf_memory.backends.s3.settings import Settings
from tf_memory.backends.server_clock import ServerClock
from tf_memory.model.errors import StoreError, closed_error

T = TypeVar("T")
_Call: TypeAlias = Callable[..., Any]
"""Makes one request, from the name of botocore's method and its parameters."""

LIST_PAGE: Final = 1000
"""The most names that S3 gives for one request."""
MIN_TIMEOUT = 2.5  # a timeout that suits a local lock would fail healthy requests
THREADS: Final = 32


class ListedObject(NamedTuple):
    name: str
    etag: str
    length: int


class FetchedObject(NamedTuple):
    data: bytes
    etag: str
    length: int
    """The length of the whole object, even if `data` is only its start."""
    age: float
    """Seconds since it was written, by the server's clock, which counts whole seconds."""
    modified: float


class Bucket:
    """Names are relative to the store's prefix. ETags have no quotes."""

    def __init__(self, location: Location, settings: Settings, timeout: float) -> None:
        self.location = location
        self.timeout = max(timeout, MIN_TIMEOUT)
        self.versioned = False
        """Whether an answer has shown that the bucket keeps earlier versions."""
        self.clock = ServerClock()
        self._settings = settings
        self._root = f"{location.prefix}/" if location.prefix else ""
        self._threads = ThreadPoolExecutor(THREADS, "tf-memory-s3")
        # An unanswered write and the read that checks it must fit in twice the timeout.
        self._client = Client(settings, min(self.timeout, 86_400) * 0.8, THREADS)
        self._closed = False
        self._answered_at = 0.0
        self._last_timeout: tuple[float, RequestError] | None = None

    async def get(self, name: str, first: int | None = None) -> FetchedObject | None:
        """The object, or its `first` bytes. None only if S3 says that there is no such key."""
        part = {} if first is None else {"Range": f"bytes=0-{first - 1}"}

        def request(call: _Call) -> FetchedObject:
            answer = call("get_object", Key=self._root + name, **part)
            data = answer["Body"].read()
            length = int(answer.get("ContentRange", "").rpartition("/")[2] or len(data))
            modified = answer["LastModified"].timestamp() if "LastModified" in answer else 0
            seconds = date - modified if (date := _date_of(answer)) and modified else 0
            return FetchedObject(data, _unquote(answer["ETag"]), length, seconds, modified)

        async def attempt() -> FetchedObject | None:
            try:
                return await self._send(request)
            except RequestError as failure:
                if failure.code == "NoSuchKey":
                    return None
                raise

        return await self.retrying(attempt)

    async def objects(self, folder: str, after: str = "") -> list[ListedObject]:
        """The next `LIST_PAGE` objects at any depth under a folder; fewer only at the end."""
        start = {"StartAfter": self._root + after} if after > folder else {}
        return [
            ListedObject(one["Key"][len(self._root) :], _unquote(one.get("ETag", "")), one["Size"])
            for one in await self._list("Contents", LIST_PAGE, Prefix=self._root + folder, **start)
        ]

    async def folders(self, folder: str) -> list[str]:
        """The last parts of the folders directly under this one."""
        found = await self._list(
            "CommonPrefixes", math.inf, Prefix=self._root + folder, Delimiter="/"
        )
        return [one["Prefix"][:-1].rpartition("/")[2] for one in found]

    async def put(self, name: str, data: bytes, if_match: str | None) -> bool:
        """One conditional put; None means "if absent". False if the condition failed."""
        condition = {"IfNoneMatch": "*"} if if_match is None else {"IfMatch": if_match}

        def request(call: _Call) -> object:
            # A bucket with Object Lock refuses a put that has no checksum.
            md5 = base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()
            answer = call(
                "put_object", Key=self._root + name, Body=data, ContentMD5=md5, **condition
            )
            return answer["ETag"]  # a web page's "200 OK" has none

        try:
            # The wait for an answer can include the upload, so it grows with each megabyte.
            await self._send(request, timeout_factor=1 << (len(data) >> 20).bit_length())
        except RequestError as failure:
            if failure.condition_failed:
                return False
            raise
        return True

    async def delete(self, name: str, if_match: str | None, latest: float) -> None:
        """One delete, which is not sent once `time.monotonic()` is past `latest`."""
        condition = {} if if_match is None else {"IfMatch": if_match}

        def request(call: _Call) -> None:
            if time.monotonic() > latest:
                raise RequestError(None, "Timeout", sent=False)
            call("delete_object", Key=self._root + name, **condition)

        await self._send(request)

    async def retrying(self, attempt: Callable[[], Awaitable[T]], *, writing: bool = False) -> T:
        """Repeat a request that is safe to repeat, until it works or the timeout has passed."""
        retry = Retry(self.timeout)
        while True:
            try:
                return await attempt()
            except RequestError as failure:
                # A request that got no answer has used up the timeout.
                if not failure.retryable or failure.code == "Timeout" or not await retry.pause():
                    raise self.store_error(failure, writing=writing) from None

    def store_error(self, failure: RequestError, *, writing: bool) -> StoreError:
        return failure.to_store_error(self.location, self._client.endpoint, writing)

    def close(self) -> None:
        """A read that is under way ends by itself, within its timeout."""
        self._closed = True
        self._threads.shutdown(wait=False)
        self._client.close()

    async def _list(self, field: str, wanted: float, **parameters: str) -> list[Any]:
        """A server may give fewer entries than it was asked for, and say that there are more."""

        def request(call: _Call) -> tuple[list[Any], str | None]:
            answer = call("list_objects_v2", **parameters)
            token = answer["NextContinuationToken"] if answer["IsTruncated"] else None
            return answer.get(field, []), token

        found: list[Any] = []
        while True:
            page, token = await self.retrying(lambda: self._send(request))
            found += page
            if token is None or len(found) >= wanted:
                return found
            parameters["ContinuationToken"] = token

    async def _send(self, request: Callable[[_Call], T], timeout_factor: int = 1) -> T:
        self._require_open()
        loop = asyncio.get_running_loop()
        # In an atexit handler only the loop's own executor, which the store replaces, takes work.
        threads = self._threads if threading.main_thread().is_alive() else None
        return await loop.run_in_executor(
            threads, self._run, request, timeout_factor, time.monotonic()
        )

    def _run(self, request: Callable[[_Call], T], timeout_factor: int, queued_at: float) -> T:
        self._require_open()
        if (last_timeout := self._last_timeout) and last_timeout[0] > queued_at:
            # Fail the queued requests too, or each would wait a full timeout in turn.
            raise replace(last_timeout[1], sent=False)
        started_at = time.monotonic()
        try:
            result = request(partial(self._call, self._client.ready(timeout_factor)))
        except StoreError:
            raise
        except Exception as error:  # an answer that is not S3's can break botocore's parser
            failure = error if isinstance(error, RequestError) else RequestError.of(error)
        else:
            self._answered_at = time.monotonic()
            return result
        if failure.status is not None:
            self._answered_at = time.monotonic()
        elif failure.code == "Timeout" and self._answered_at < started_at:
            self._last_timeout = time.monotonic(), failure
        raise failure

    def _call(self, client: Any, operation: str, **parameters: object) -> Any:
        parameters |= self._settings.parameters(operation)
        asked_at, answer = time.monotonic(), {}
        try:
            answer = getattr(client, operation)(Bucket=self.location.bucket, **parameters)
        except ClientError as error:
            answer = dict(error.response)
            raise
        finally:
            if (date := _date_of(answer)) is not None:
                self.clock.note(date, asked_at, resolution=1)
        if answer.get("VersionId"):
            self.versioned = True
        return answer

    def _require_open(self) -> None:
        if self._closed:
            raise closed_error()


def _date_of(answer: Mapping[str, Any]) -> int | None:
    """The server's time when it answered, in epoch seconds."""
    parts = parsedate_tz(answer.get("ResponseMetadata", {}).get("HTTPHeaders", {}).get("date"))
    return None if parts is None else mktime_tz(parts)


def _unquote(etag: str) -> str:
    return etag.strip('"')
