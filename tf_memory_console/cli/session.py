"""One run of a command: its store, the tenants and workflow that were named, and its outcome."""

import contextlib
import enum
import warnings
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import tf_memory
from tf_memory import Address, InexactWarning, NotFoundError, Operator, Store, StoreError, Tenant
from tf_memory.config import STORE_VARIABLE
from tf_memory.model.checks import check_short_text
from tf_memory.model.times import Clock, to_iso
from tf_memory_console.cli.exit_status import ExitStatus, status_of
from tf_memory_console.cli.output import Output, OutputError
from tf_memory_console.cli.settings import Settings
from tf_memory_console.master_keys import open_even_if_plain
from tf_memory_console.text import Line, Span, plain, stores
from tf_memory_console.text.figures import counted

if TYPE_CHECKING:
    from tf_memory_console.text.labels import Catalogs

_FIRST_TENANT = "default"
_DAMAGED_NAMED = 20


class KeyUse(enum.Enum):
    """What a command does with the master key."""

    OPENS = enum.auto()
    """It opens the store, so a plain one refuses it."""
    EITHER = enum.auto()
    """It may be meant for another store or a backup."""
    MANAGED = enum.auto()
    """The command itself judges whether it fits the store."""
    OPTIONAL = enum.auto()
    """As MANAGED, and an encrypted store needs none."""


class Session:
    store: Store
    """Set while the store is open."""

    def __init__(self, out: Output, clock: Clock) -> None:
        self.out = out
        self.clock = clock
        self.settings = Settings()
        self.status = ExitStatus.DONE
        self.if_interrupted = ""
        """What has been changed, to say if the command is cut short."""
        self.can_create = False
        self._source: Store | None = None
        self._catalogs: Catalogs | None = None

    @contextlib.asynccontextmanager
    async def opened(
        self, *, writing: bool, can_create: bool = False, key_use: KeyUse = KeyUse.OPENS
    ) -> AsyncIterator[None]:
        """A command that only reads gets a store that cannot write."""
        settings, self.can_create = self.settings, can_create
        self.out.require_open()
        settings.choice.require_certain()
        if settings.json:
            settings.require_config()  # a record's JSON has its retention
        read_only = settings.read_only or not writing
        store = self.store = await self._open(
            key_use,
            read_only=read_only,
            clock=self.clock,
            writable=settings.write,
            at=settings.time(self.clock()),
        )
        settings.read_only |= writing and store.read_only
        try:
            if settings.reason is not None:  # a bad one is refused before the work, not during it
                check_short_text(settings.reason, "reason")
            if read_only or not settings.create:
                judges_key = key_use in (KeyUse.MANAGED, KeyUse.OPTIONAL)
                with contextlib.suppress(*[tf_memory.MasterKeyError] * judges_key):
                    await self._require_store()
            if store.as_of is not None:
                self.hint((f"The store as it was at {to_iso(store.as_of)}", "warning"))
            with warnings.catch_warnings(action="always", category=InexactWarning):
                warnings.showwarning = partial(self._show_warning, set(), warnings.showwarning)
                yield
        finally:
            self.out.status("")
            await store.close()

    @property
    def operator(self) -> Operator:
        return Operator(self.store, live=self.settings.live)

    @property
    def reason(self) -> str | None:
        return self.settings.reason

    def require_writable(self) -> None:
        """Refuse long work at once. The library would only do so at its first write."""
        if self.settings.read_only:
            hint = self.store.frozen or "Leave out --read-only to change it."
            raise tf_memory.ReadOnlyError(
                "The store is open read-only", hint, argument="writable=True"
            )

    def switch_store(self, store: Store) -> None:
        """Make reports and undo commands refer to this other store."""
        self._source, self.store, self._catalogs = self.store, store, None
        self.settings.read_only |= store.read_only

    def store_fields(self) -> dict[str, str]:
        """For a result in JSON."""
        name = self.store.choice.name
        return {"store": self.store.location} | ({} if name is None else {"store_name": name})

    def result(self, fields: Mapping[str, object], *line: str | Span) -> None:
        """What the command did, and to which store: the fields for --json, else the line."""
        if self.settings.json:
            self.out.json({**fields, **self.store_fields()})
        else:
            self.out.line(*line)
            self.name_store()

    def name_store(self, say: Callable[..., None] | None = None) -> None:
        """A line that says which store a preview, a question or a result is about."""
        say = say or (self.out.note if self.settings.json else self.out.line)
        if self._source is not None:
            say(("From: ", "muted"), *stores.title(self._source))
        say(("Store: " if self._source is None else "Into: ", "muted"), *stores.title(self.store))

    async def catalogs(self, tenant: str) -> "Catalogs":
        """With this tenant's workflow names read, if they can be."""
        if self._catalogs is None:
            from tf_memory_console.text.labels import Catalogs

            self._catalogs = Catalogs(self.store)
        await self._catalogs.load(tenant, or_use_ids=True)  # the work itself reports a fault
        return self._catalogs

    async def path(self, address: Address) -> Line:
        catalogs = await self.catalogs(address.tenant)
        return catalogs.path(address, reveal=self.settings.reveal, whole=True)

    def command_line(self, *words: str) -> str:
        """A command for the same store, to be pasted, with no password in it."""
        return stores.command_line(self.store, *words)

    def summary(self, text: str) -> None:
        """The sentence under a list. With --json it goes to standard error."""
        if self.settings.json:
            self.out.note(text)
        else:
            self.out.paragraph(text)

    def preview(self, text: str) -> None:
        """The sentence under the list of what a change would do."""
        self.summary(text)
        self.name_store()

    def hint(self, *parts: str | Span) -> None:
        """A remark on standard error, printed only on a terminal."""
        if self.out.notes_on_terminal and not self.settings.json:
            self.out.note(*parts)

    def raise_status(self, status: ExitStatus) -> None:
        self.status = max(self.status, status)

    def fail(self, error: StoreError) -> None:
        self._print_error(error)
        self.raise_status(status_of(error))

    def tenant_failed(self, *errors: StoreError) -> None:
        """These tenants have failed, and the others are still served."""
        for error in errors:
            self._print_error(error)
            refused = isinstance(error, tf_memory.HostRunningError | tf_memory.ReadOnlyError)
            self.raise_status(ExitStatus.REFUSED if refused else ExitStatus.TROUBLE)

    async def met_damage(self, count: int, first: Sequence[Address]) -> None:
        """Name the first of so many values that cannot be decrypted, if there are any."""
        if count:
            self.raise_status(ExitStatus.TROUBLE)
            named = [plain(await self.path(each)) for each in first[:_DAMAGED_NAMED]]
            said = f"{counted(count, 'value')} cannot be decrypted; the doctor lists such keys:"
            self.out.warn("\n  ".join([said, *named]))

    def plan_failed(self, failures: list[StoreError]) -> None:
        """Report a plan's failures now, and take them out so that its report repeats none."""
        self.tenant_failed(*failures)
        failures.clear()

    @contextlib.contextmanager
    def continue_on_error(self) -> Iterator[None]:
        """Around one tenant's share of the work: if that fails, say so and carry on."""
        try:
            yield
        except OutputError:
            raise
        except StoreError as error:
            self.tenant_failed(error)

    async def tenant(self, or_else: str = "") -> Tenant:
        """The tenant that was named, or the only one."""
        typed = self.settings.tenant
        if self.settings.create and typed is not None:
            return self.store.tenant(typed)
        if self.settings.create and not await self.store.tenants():
            return self.store.tenant(_FIRST_TENANT)
        try:
            with self.suggest_create():
                return await self.store.find_tenant(typed)
        except tf_memory.InputError as error:
            if typed is None:
                error.problem += " with -t/--tenant" + (f", or give {or_else}" if or_else else "")
            raise

    async def tenants(self) -> list[Tenant]:
        """The tenant that was named, or all of them."""
        if self.settings.tenant is not None:
            return [await self.tenant()]
        if not (names := await self.store.tenants()):
            self.out.warn(f"{self.store.location} has no tenants.")
        return [self.store.tenant(name) for name in names]

    async def workflow(self, tenant: Tenant, *, any_id: bool = False) -> str | None:
        """The id of the workflow that was named, if one was."""
        if (typed := self.settings.workflow) is None:
            return None
        tenant.workflow(typed)  # refuses what can be no id or name
        try:
            with self.suggest_create():
                return await tenant.find_workflow(typed)
        except NotFoundError:
            if any_id or self.settings.create:
                return typed
            raise

    async def address(self, key: str) -> tuple[Tenant, Address]:
        tenant = await self.tenant()
        return tenant, Address(tenant.name, await self.workflow(tenant), key)

    async def scopes(self) -> list[tuple[Tenant, str | None]]:
        """The tenants to cover; if a workflow was named, those that have it, with its id there."""
        tenants = await self.tenants()
        if self.settings.workflow is None:
            return [(tenant, None) for tenant in tenants]
        found, missing = [], []
        for tenant in tenants:
            try:
                found.append((tenant, await self.workflow(tenant)))
            except NotFoundError as error:
                missing.append(error)
            except StoreError as error:
                if isinstance(error, tf_memory.InputError) and not self.settings.all_tenants:
                    raise
                self.tenant_failed(error)
        if missing and not found:
            raise next((each for each in missing if "Did you mean" in each.hint), missing[0])
        return found

    def _show_warning(
        self, said: set[str], usual: Callable[..., None], warning: Warning | str, *about: object
    ) -> None:
        if not isinstance(warning, InexactWarning):
            usual(warning, *about)
        elif str(warning) not in said:
            from tf_memory_console.text.labels import sentence

            said.add(str(warning))
            self.out.warn(sentence(str(warning)))

    def _print_error(self, error: StoreError) -> None:
        from tf_memory_console.text.labels import problem

        self.out.error(problem(error, reveal=self.settings.reveal))

    async def _open(self, key_use: KeyUse, **options: Any) -> Store:
        choice = self.settings.choice
        key = self.settings.keys.of(choice)
        if key_use is KeyUse.EITHER and choice.master_key is None:
            return await open_even_if_plain(choice, key, **options)
        if key_use is KeyUse.OPTIONAL:
            key = key or tf_memory.MasterKey(None)
        return tf_memory.open(choice, master_key=key, **options)

    async def _require_store(self) -> None:
        with self.suggest_create():
            try:
                await self.store.require_exists()
            except NotFoundError as error:
                if not self.store.choice.named and self.store.as_of is None:
                    error.hint = f"Name one with -s or {STORE_VARIABLE}, or try tf-memory demo."
                raise

    @contextlib.contextmanager
    def suggest_create(self) -> Iterator[None]:
        try:
            yield
        except NotFoundError as error:
            if self.can_create and not self.settings.read_only and not error.argument:
                error.hint += " To create it, add --create."
            raise
