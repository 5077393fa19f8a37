"""Parts of the library that need a package which is not installed with it."""

import contextlib
from collections.abc import Iterator

from tf_memory.model.errors import UnsupportedError

_EXTRA_OF_MODULE = {
    "asyncpg": "postgres",
    "botocore": "s3",
    "cryptography": "encryption",
    "keyring": "encryption",
    "key_value": "key-value",
    "langgraph": "langgraph",
    "pytest": "testing",
    "pytest_asyncio": "testing",
}


class MissingExtraError(UnsupportedError, ImportError):
    """Also an ImportError, for a program that tries an import."""


@contextlib.contextmanager
def needing_extra(what: str) -> Iterator[None]:
    """Around imports: if a package is missing, the error says how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        extra = _EXTRA_OF_MODULE.get((error.name or "").partition(".")[0])
        raise MissingExtraError(
            f"{what} needs the package {error.name}, which is not installed",
            f"Install it with: pip install 'tf-memory[{extra}]'" if extra else "Install it.",
        ) from None
