"""What the errors of PostgreSQL, its driver and the network mean to a user."""

import ssl

import asyncpg

from tf_memory.model.errors import (
    BusyError,
    CorruptError,
    InputError,
    NotFoundError,
    ReadOnlyError,
    StorageError,
    StoreError,
    TooLargeError,
    UnknownOutcomeError,
    UnreachableError,
)
from tf_memory.model.sealed import NO_KEY, SealingChangedError, no_key
from tf_memory.model.standby import displaced, refusal_in

DB_ERRORS = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)

CONTENTION = (
    asyncpg.LockNotAvailableError,
    asyncpg.TransactionRollbackError,  # a deadlock or a serialization failure
    asyncpg.UniqueViolationError,
)
"""Another writer was in the way, and the transaction was rolled back."""

MISSING_SCHEMA = (asyncpg.UndefinedTableError, asyncpg.UndefinedFunctionError)

TRY_NEXT_HOST = (OSError, asyncpg.CannotConnectNowError, asyncpg.TargetServerAttributeNotMatched)

_CHECK_SERVER = "Check the host and port, and that the server is running."


class NoReplyError(ConnectionError):
    """The server did not reply within the full timeout, so the call is not retried."""


class NoSlotError(ConnectionError):
    """We were let in, and the first statement got no reply: so a full pooler behaves."""


def is_lost(error: BaseException) -> bool:
    """Whether the connection failed, as opposed to the server refusing a statement."""
    if isinstance(error, ValueError):  # the driver would not encode an argument
        return False
    if isinstance(error, asyncpg.PostgresError):
        return _sqlstate(error).startswith(("08", "57P", "25P03"))
    return isinstance(error, DB_ERRORS)


def is_lost_while_idle(error: Exception) -> bool:
    """If the server then gave a reason, the driver has discarded it."""
    return is_lost(error) and not isinstance(error, asyncpg.PostgresError | OSError)


def is_transient(error: Exception) -> bool:
    """Whether a failure to connect is of a kind that a restart or a failover brings."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return False
    return isinstance(error, asyncpg.TargetServerAttributeNotMatched) or is_lost(error)


def is_full(error: Exception) -> bool:
    """Whether the server or a pooler has no free slot. PgBouncer has one code for all errors."""
    if isinstance(error, asyncpg.ProtocolViolationError):
        return "no more connections allowed" in str(error)
    return isinstance(error, asyncpg.TooManyConnectionsError | NoSlotError)


def is_recovery_conflict(error: BaseException) -> bool:
    """For a read, which nothing but a standby's replay of the primary rolls back."""
    return any(isinstance(e, asyncpg.SerializationError) for e in (error, error.__cause__))


def may_depend_on_tls(error: Exception) -> bool:
    """Whether the same server could let us in with TLS turned the other way."""
    refusals = (ssl.SSLError, ConnectionResetError, asyncpg.InvalidAuthorizationSpecificationError)
    return isinstance(error, refusals) or _offers_no_tls(error)


def most_telling(failures: list[Exception]) -> Exception:
    """Of several tries to connect, the failure that the user most needs to hear of."""
    kinds = (asyncpg.InvalidPasswordError, ssl.SSLError, asyncpg.PostgresError)
    return max(failures, key=lambda e: (*(isinstance(e, k) for k in kinds), not _offers_no_tls(e)))


def explain_connect_error(error: Exception, location: str) -> StoreError:
    """Why there is no connection. Unknown errors are not quoted: they may hold a password."""
    if isinstance(error, StoreError):
        return error
    if isinstance(error, asyncpg.InvalidCatalogNameError):
        return NotFoundError(
            f"Cannot open {location}: {_text(error)}", "Check its name, or run createdb."
        )
    if is_full(error):
        return UnreachableError(
            f"{location} has no connection to spare: {_text(error)}",
            "Try again, or raise the limit: max_connections, or the size of a pooler's pool.",
        )
    if isinstance(error, asyncpg.PostgresError) and not is_lost(error):
        return UnreachableError(
            f"{location} does not let us in: {_text(error)}",
            "Check the user, the password (PGPASSWORD or ~/.pgpass) and the server's pg_hba.conf.",
        )
    if isinstance(error, ssl.SSLError) or _offers_no_tls(error):
        return UnreachableError(
            f"Cannot connect to {location} with TLS: {_text(error)}",
            "Check the server's certificate, and the host, sslmode and sslrootcert.",
        )
    if isinstance(error, FileNotFoundError):
        return UnreachableError(f"Cannot connect to {location}: no such socket", _CHECK_SERVER)
    if isinstance(error, asyncpg.ClientConfigurationError):
        return InputError(f"Cannot connect to {location}: {_text(error)}", "Correct the setting.")
    if isinstance(error, DB_ERRORS):
        return UnreachableError(f"Cannot connect to {location}: {_text(error)}", _CHECK_SERVER)
    return UnreachableError(
        f"Cannot connect to {location}: the driver failed with {type(error).__name__}",
        "Check that this is a PostgreSQL server, the password, and the PG* environment variables.",
    )


def explain(error: Exception, location: str, *, writing: bool = False) -> StoreError:
    """Why a statement failed, when it is known that nothing was written."""
    reason = _text(error)
    if not writing and is_recovery_conflict(error):
        return recovery_conflict(location, reason)
    if is_lost(error):
        return UnreachableError(
            f"Lost the connection to {location}: {reason}",
            "Check that the server is running, and see its log.",
        )
    if refusal := refusal_in(str(error)):
        return refusal
    if reason == NO_KEY:
        return no_key()
    if isinstance(
        error, asyncpg.UndefinedFunctionError | asyncpg.ObjectNotInPrerequisiteStateError
    ):
        for function, refused in (("tfm_follow", displaced), ("tfm_sealing", SealingChangedError)):
            if function in f"{error} {getattr(error, 'context', '')}":
                return refused()
    if isinstance(error, CONTENTION):
        return busy(location)
    if isinstance(error, asyncpg.ReadOnlySQLTransactionError):
        return ReadOnlyError(
            f"{location} is a standby, or is set to be read-only", "Write to the primary."
        )
    if isinstance(error, asyncpg.InsufficientPrivilegeError):
        if writing:
            return ReadOnlyError(
                f"This role may not write to {location}: {reason}",
                "It needs SELECT, INSERT, UPDATE and DELETE on the tfm_* tables,"
                " and CREATE on the schema until they exist.",
            )
        return UnreachableError(
            f"This role may not read {location}: {reason}", "Grant it SELECT on the tfm_* tables."
        )
    if isinstance(error, asyncpg.InvalidSchemaNameError):
        return NotFoundError(
            f"The search_path of {location} names no schema that this role can use",
            "Create the schema, and grant USAGE and CREATE on it.",
        )
    if isinstance(error, (*MISSING_SCHEMA, asyncpg.DataCorruptedError)):
        return CorruptError(f"{location} is damaged: {reason}", "Restore it from a backup.")
    if isinstance(error, asyncpg.ProgramLimitExceededError):
        return TooLargeError(f"{location} cannot hold this: {reason}", "Shorten it.")
    if isinstance(error, asyncpg.DiskFullError):
        return StorageError(f"The disk of {location} is full", "Free some space, then try again.")
    return StorageError(f"{location} refused a statement: {reason}", "See the server's log.")


def busy(location: str) -> BusyError:
    return BusyError(
        f"Another session holds a lock in {location}, and nothing was written",
        "Try again when it has finished. pg_stat_activity shows who it is.",
    )


def recovery_conflict(location: str, reason: str) -> BusyError:
    return BusyError(
        f"The standby {location} ended a read that held up its recovery: {reason}",
        "Try again, or use the primary. For long reads, such as a backup, set"
        " hot_standby_feedback = on or raise max_standby_streaming_delay on the standby.",
    )


def unknown_outcome(error: Exception, location: str) -> UnknownOutcomeError:
    return UnknownOutcomeError(
        f"{location} did not confirm the commit, so it may or may not have been applied:"
        f" {_text(error)}"
    )


def _offers_no_tls(error: Exception) -> bool:
    """The driver raises the bare class for this alone."""
    return type(error) is ConnectionError


def _sqlstate(error: Exception) -> str:
    return getattr(error, "sqlstate", None) or ""


def _text(error: Exception) -> str:
    """The first line alone: the server's details quote stored values."""
    if isinstance(error, TimeoutError | NoReplyError):
        return "the server did not answer in time"
    if isinstance(error, NoSlotError):
        return "it let us in, but did not answer in time"
    if isinstance(error, ConnectionRefusedError):
        return "the connection was refused"
    return str(error).partition("\n")[0].rstrip(".") or type(error).__name__
