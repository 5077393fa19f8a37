"""Unsaved edits that outlive a console, in the user's state folder.

They are copies of values, as the journal's are: an erase removes them, and they last as long. Those
of an encrypted store are sealed with its data key, which a rotation leaves as it is.
"""

import base64
import contextlib
import hashlib
import json
import os
import re
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Final, NamedTuple

from tf_memory.disk import state_folder
from tf_memory.engine.gateway import Gateway
from tf_memory.journal.format import VALUES_KEPT_MS
from tf_memory.model.errors import MasterKeyError
from tf_memory.model.mask import MASK
from tf_memory.model.rows import Ref, scope_of

if TYPE_CHECKING:
    from tf_memory.sealing.cipher import DataKey

LEFT_OUT: Final = f"{MASK}[0]"
"""Unlike an editor's own masks it stands for no stored secret, so it can never be saved as one."""

_NO_KEY = "the store is encrypted, and this console has not opened it with its key"
_ONLY_MASKS = re.compile(rf'"?(?:{MASK}(?:\[[0-9]*+\]?)?)++"?')


class KeptDraft(NamedTuple):
    tenant: str
    workflow: str | None
    key: str
    text: str

    @property
    def ref(self) -> Ref:
        return Ref(scope_of(self.workflow), self.key)

    @property
    def place(self) -> Ref:
        """What its sealed text is bound to."""
        return Ref(self.tenant, json.dumps([self.workflow, self.key]))


class KeptDrafts:
    """Those of one store, each in a file that only its user can read."""

    def __init__(self, gateway: Gateway) -> None:
        self.folder = state_folder() / "drafts"
        self._gateway = gateway

    def add(self, draft: KeptDraft) -> Path:
        """Keep it, without its secrets. Raises OSError, or ValueError with why it must not be."""
        from tf_memory.masking import secrets_in_key

        if secrets_in_key(draft.key):
            raise ValueError("its key holds a secret")
        try:
            key = self._gateway.data_key()
        except MasterKeyError:
            raise ValueError(_NO_KEY) from None
        if key is None and self._mark.exists():
            raise ValueError(_NO_KEY)
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        path = self.folder / f"{self._store()}-{uuid.uuid4().hex}.json"
        return _write(path, draft._replace(text=without_secrets(draft.key, draft.text)), key)

    def __iter__(self) -> Iterator[tuple[Path, KeptDraft]]:
        """It passes over what cannot be read, and removes the aged files of every store."""
        key = None
        with contextlib.suppress(MasterKeyError):
            key = self._gateway.data_key()
        return ((path, draft) for path, draft, opened in self._read(key) if opened)

    def convert(self, key: "DataKey", *, sealing: bool) -> list[str]:
        """Seal every one, or open it. Gives a sentence if some may have stayed as they were."""
        try:
            if sealing:
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
                self._mark.touch(0o600)
            else:
                self._mark.unlink(missing_ok=True)
            others = set(self.folder.glob(f"{self._store()}-*"))
            for path, draft, opened in self._read(key):
                others.discard(path)
                if opened:
                    _write(path, draft, key if sealing else None, path.stat().st_mtime)
            for path in others:  # half written
                path.unlink(missing_ok=True)
        except OSError as error:
            return [f"Unsaved drafts in {self.folder} may be as they were: {error.strerror}."]
        return []

    def remove(self, unwanted: Callable[[Ref], bool]) -> list[str]:
        """Remove those of the gateway's tenant. Gives a sentence for each that has to stay."""
        remains = []
        for path, draft, _ in self._read(None):
            if draft.tenant == self._gateway.tenant and unwanted(draft.ref):
                try:
                    path.unlink(missing_ok=True)
                except OSError as error:
                    remains.append(f"An unsaved draft remains in {path}: {error.strerror}.")
        return remains

    def _read(self, key: "DataKey | None") -> Iterator[tuple[Path, KeptDraft, bool]]:
        """Each with whether its text could be opened."""
        try:
            paths = sorted(self.folder.iterdir())
        except OSError:
            return
        for path in paths:
            with contextlib.suppress(OSError, ValueError, TypeError):
                if (time.time() - path.stat().st_mtime) * 1000 > VALUES_KEPT_MS:
                    path.unlink()
                elif path.match(f"{self._store()}-*.json"):
                    tenant, workflow, name, text, *sealed = json.loads(path.read_bytes())
                    draft = KeptDraft(tenant, workflow, name, text or "")
                    if sealed and key is not None:
                        text = key.for_drafts.open(draft.place, base64.b64decode(sealed[0]))
                    yield path, draft._replace(text=text or ""), text is not None

    @property
    def _mark(self) -> Path:
        """Tells a console that was open when the store was encrypted."""
        return self.folder / f"{self._store()}.encrypted"

    def _store(self) -> str:
        return hashlib.sha256(os.fsencode(self._gateway.store_origin())).hexdigest()[:16]


def _write(path: Path, draft: KeptDraft, key: "DataKey | None", made: float | None = None) -> Path:
    fields = list[str | None](draft)
    if key is not None:
        fields[3:] = None, base64.b64encode(key.for_drafts.seal(draft.place, draft.text)).decode()
    partial = path.with_suffix(".part")
    partial.touch(0o600)
    partial.write_text(json.dumps(fields), "ascii")
    if made is not None:
        os.utime(partial, (made, made))
    return partial.replace(path)


def without_secrets(key: str, text: str) -> str:
    """An editor's text with `LEFT_OUT` for each secret that was typed or revealed."""
    from tf_memory.masking import replace_secrets, secrets  # slow to import

    def hidden(text: str, cut: bool, is_clear: Callable[[str], bool]) -> str:
        found = [one for one in secrets(key, text, cut=cut) if is_clear(text[one.start : one.end])]
        return replace_secrets(text, found, [LEFT_OUT] * len(found))

    text = hidden(text, False, lambda secret: not _ONLY_MASKS.fullmatch(secret))
    return hidden(text, True, lambda secret: MASK not in secret)  # it may end in mid-word
