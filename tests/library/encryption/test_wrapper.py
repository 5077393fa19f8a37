import tf_memory
from tests.library.encryption.support import PLANTED, files_with
from tf_memory import Address, Operator
from tf_memory.backends.encrypted import _COPIED, FORWARDED, EncryptedBackend
from tf_memory.backends.hosted import HostedBackend

BY_OTHER_CALLS = {"read_prefixes", "scan_columns", "dump_columns", "master_key"}


def test_each_call_of_a_backend_is_either_sealed_or_known_to_carry_no_value():
    handled = {*vars(EncryptedBackend), *FORWARDED.split(), *_COPIED.split(), *BY_OTHER_CALLS}
    assert {name for name in dir(HostedBackend) if not name.startswith("_")} - handled == set()


async def test_a_very_large_record_is_deleted_and_undone(tmp_path, master_key):
    large = f"{PLANTED} ü" * 300_000
    async with tf_memory.open(tmp_path, master_key=master_key) as store:
        records, operator = store.tenant("acme").storage, Operator(store, "on-call")
        await records.set("large", large)
        await operator.delete(Address("acme", None, "large"))
        await operator.undo("acme")
        assert await records.get("large") == large
        assert files_with(PLANTED, tmp_path) == []
