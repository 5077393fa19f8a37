"""Format 2, pinned. If one of these fails, stores that users have encrypted no longer open."""

import base64
import shutil
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCMSIV
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

import tf_memory
from tests.library.past.support import values_at
from tests.support import sql
from tf_memory import Operator, Ref, transfer
from tf_memory.journal.kept_drafts import KeptDraft
from tf_memory.model.rows import Space
from tf_memory.model.sealed import Encryption
from tf_memory.sealing.cipher import DataKey

FROZEN = Path(__file__).with_name("frozen")
MASTER, DATA_KEY, NONCE = b"\xa1" * 32, bytes(range(32)), bytes(range(12))
START = (
    '{"id":"0001020304050607","wrapped":"/3RmbQACYgABAgMEBQYHCAkKCxiM1CqVkV8HLIaiTpOFgWFKvilo2D6Km'
    'qqZcqWaXeI8LQiA+DINtIZI+814M8/KQZk=","state":"encrypted",'
)
OF_STORE = f'{START}"salt":"","check":"/3RmbQACdAABAgMEBQYHCAkKCyHJbXV80gaZytb0GqzTntcy"}}'
SALT = "000102030405060708090a0b0c0d0e0f"
OF_FILE = f'{START}"salt":"{SALT}","check":"/3RmbQACdAABAgMEBQYHCAkKC8ooppC02LmGW9rKUpcqyKFi"}}'
CURSOR = Ref("sync", "cursor")
VECTORS = [
    (OF_STORE, CURSOR, '{"page":1}', "a6552012ce3582e570e5bf26b3f6f0958ef58cef314623118bb2cf"),
    (OF_FILE, CURSOR, '{"page":1}', "47443bfa9ede4d2d57b168b9eaae147260d6d7ec13b11b24788290"),
    (OF_STORE, Ref("Köln", "k\0\udcfe"), "", "1028794463487c46f30cf7d77524bc6091"),
    (OF_STORE, Ref(Space.RECORDS, "blob"), b"\0\xff", "8230dada18094cb520e4c3297ddfea5964cec7"),
    (OF_STORE, Ref(Space.JOURNAL, "head"), "\udcff", "5ca51333a56148706f61916a2261a37e2ca2"),
]


def stored(value, rest):
    return b"\xfftfm\0\2" + (b"t" if isinstance(value, str) else b"b") + NONCE + bytes.fromhex(rest)


@pytest.fixture
def fixed_randomness(monkeypatch):
    monkeypatch.setattr("os.urandom", lambda count: bytes(range(count)))


def test_the_records_are_as_frozen(fixed_randomness):
    key = DataKey.new()
    record = key.changed(Encryption(key.id, key.wrap(MASTER), "encrypted"))
    assert (record.text(), key.for_a_file(record).text()) == (OF_STORE, OF_FILE)


@pytest.mark.parametrize(("text", "ref", "value", "rest"), VECTORS, ids=range(len(VECTORS)))
def test_a_value_is_sealed_and_opened_as_frozen(text, ref, value, rest, fixed_randomness):
    key = DataKey.unwrap(MASTER, record := Encryption.read(text))
    key.verify(record)
    cipher = key.cipher(record, "acme")
    assert cipher.seal(ref, value) == stored(value, rest)
    assert cipher.open(ref, stored(value, rest)) == value


def test_a_digest_is_as_frozen():
    cipher = DataKey("", DATA_KEY).cipher(Encryption.read(OF_STORE), "acme")
    assert cipher.digest(CURSOR, '["page"]').hex()[:32] == "5eddda228345bbe89c9cb651a5064550"


def test_a_frozen_draft_opens():
    sealed = base64.b64decode("/3RmbQACdGtTUawfAWBcAmRGi4tVGZBuWu11T2n5RmRjlC/UCSk=")
    place = KeptDraft("acme", "sync", "cursor", "").place
    assert DataKey("", DATA_KEY).for_drafts.open(place, sealed) == "ü"


def test_the_formats_page_is_enough_to_open_a_value():
    def unseal(secret, purpose, place, sealed):
        key = HKDF(SHA256(), 32, None, b"tf-memory " + purpose).derive(secret)
        return AESGCMSIV(key).decrypt(sealed[7:19], sealed[19:], place)

    wrapped = Encryption.read(OF_STORE).wrapped
    assert unseal(MASTER, b"master", b"0:0001020304050607", wrapped) == b"b" + DATA_KEY
    in_store, in_file, _, blob, _ = (stored(*vector[2:]) for vector in VECTORS)
    assert unseal(DATA_KEY, b"tenant acme", b"4:synccursor", in_store) == b't{"page":1}'
    assert unseal(DATA_KEY, f"file {SALT}".encode(), b"4:synccursor", in_file) == b't{"page":1}'
    assert unseal(DATA_KEY, b"tenant acme", b"records:blob", blob) == b"b\0\xff"


async def check_whole(store):
    tenant = store.tenant("acme")
    assert await tenant.storage.get("sessions:Köln") == ""
    history = tenant.journal.of_key(*CURSOR)
    [change] = [change async for entry, change in history if entry.actor == "on-call"]
    assert (change.before.value, change.after.value) == ('{"page":1}', '{"page":0}')
    await Operator(store, "on-call").undo("acme")
    assert await tenant.workflow("sync").get_json("cursor") == {"page": 1}


@pytest.mark.parametrize("only_its_files", [False, True])
async def test_a_frozen_store_is_read_and_undone(only_its_files, tmp_path, master_key, clock):
    folder = shutil.copytree(FROZEN / "tenants", tmp_path / "tenants")
    if only_its_files:
        (folder / ".tf-memory-encryption").unlink()
    async with tf_memory.open(folder, master_key=master_key, clock=clock) as store:
        await check_whole(store)


async def test_a_frozen_backup_is_restored_with_its_history(tmp_path, master_key, clock):
    async with tf_memory.open(tmp_path, master_key=master_key, clock=clock) as store:
        with await transfer.plan_restore(store, FROZEN / "backup") as plan:
            assert (await plan.apply(Operator(store))).applied == 2
        await check_whole(store)


async def test_a_frozen_recording_is_read(tmp_path, master_key, clock):
    folder, recording = (
        shutil.copytree(FROZEN, tmp_path / "all") / "tenants",
        tmp_path / "all/recording",
    )
    sql(
        recording / "recording.tfm", "UPDATE meta SET value = ? WHERE name = 'store'", bytes(folder)
    )
    async with tf_memory.open(
        folder, master_key=master_key, clock=clock, recording=recording
    ) as store:
        assert await values_at(store, clock.now) == {"cursor": '{"page":1}', "sessions:Köln": ""}
