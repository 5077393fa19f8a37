"""Reading files of entry lines, with errors that name the file and the line."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import IO

from tf_memory.model.errors import (
    InputError,
    NotFoundError,
    StorageError,
    StoreError,
    TooLargeError,
)
from tf_memory.transfer import lines
from tf_memory.transfer.line_batches import Batch, by_tenant, parse_ordinary
from tf_memory.transfer.lines import Line

_PER_HOP = 600_000
"""Characters, and then the rest of their last line."""
_PIECE = 1_000_000
_BOM = "\ufeff"


async def read_lines(text: IO[str], name: str, limit: int | None = None) -> AsyncIterator[Batch]:
    """The entries, read on a thread because a pipe may keep us waiting."""
    parts = _parts(text, name, limit)
    with explained(name):
        while (batches := await asyncio.to_thread(next, parts, None)) is not None:
            for batch in batches:
                yield batch


def _parts(text: IO[str], name: str, limit: int | None) -> Iterator[list[Batch]]:
    # A pipe starts small, so that the wrong input is refused without waiting for more of it.
    first, size = 1, _PER_HOP if text.seekable() else 1
    while part := text.read(size):
        *texts, start = part.split("\n")
        try:
            if start:
                texts.append(_whole_line(start, text, limit).removesuffix("\n"))
        except InputError as error:
            list(_parsed(texts, first, name))  # an earlier line may be wrong too
            raise on_line(error, first + len(texts), name) from None
        batch = parse_ordinary(texts, first)
        yield [batch] if batch else by_tenant(_parsed(texts, first, name))
        first, size = first + len(texts), min(4 * size, _PER_HOP)


def _parsed(texts: list[str], first: int, name: str) -> Iterator[tuple[int, Line]]:
    for number, text in enumerate(texts, first):
        try:
            # Files that were joined have a mark at the start of each.
            if (line := text.removeprefix(_BOM)) and not line.isspace():
                yield number, lines.parse(line)
        except InputError as error:
            raise on_line(error, number, name) from None


def _whole_line(start: str, text: IO[str], limit: int | None) -> str:
    """A long line that cannot be an entry is not read to its end: its start is refused."""
    start += text.readline(_PIECE)
    if start.removeprefix(_BOM).lstrip()[:1] not in ("{", ""):
        return start
    pieces, length = [start], len(start)
    while not pieces[-1].endswith("\n") and (piece := text.readline(_PIECE)):
        pieces.append(piece)
        length += len(piece) - piece.endswith("\n")
        if limit is not None and length > limit:
            raise TooLargeError(
                f"It is longer than {limit:,} characters", "Write one entry a line."
            )
    return "".join(pieces)


def on_line(error: StoreError, number: int, name: str) -> StoreError:
    error.problem = f"Cannot read line {number} of {name}. {error.problem}"
    error.args = (error.problem,)
    return error


@contextlib.contextmanager
def explained(path: object) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        problem = f"Cannot use {error.filename or path}: {error.strerror}"
        raise NotFoundError(problem, "Check the path.") from error
    except OSError as error:
        raise StorageError(
            f"Cannot use {error.filename or path}: {error.strerror or error}",
            "Check the permissions, and that the disk has space.",
        ) from error
