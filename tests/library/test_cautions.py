"""What a confirmation says about keys that Triggerfish treats specially."""

import pytest

import tf_memory
from tests.support import sql
from tf_memory import Address
from tf_memory.cautions import cautions


@pytest.fixture
async def host(tmp_path):
    sql(path := tmp_path / "triggerfish.db", "CREATE TABLE kv (key TEXT PRIMARY KEY, value TEXT)")
    async with tf_memory.open(path) as store:
        yield store.tenant("default")


def record(key, tenant="default"):
    return Address(tenant, None, key)


@pytest.mark.parametrize(
    ("key", "deleting", "said"),
    [
        ("cron:job", True, "runs on until a restart"),
        ("CRON:job", False, "not JSON makes that load fail"),
        ("cron-history:job", True, "overwrites the change"),
        ("main-session-id", False, "waits for a restart"),
        ("prefs:owner:bumpers_default", True, "waits for a restart"),
        ("pairing:linked:telegram:user", True, "keeps access until a restart"),
        ("pairing:pending:telegram", True, "only a copy"),
        ("browser:profile:a:watermark", True, "loosens security"),
        ("sessions:1", False, "lower taint loosens security"),
        ("conv-session:1", True, "overwrite"),
        ("delegation:chain", False, "signed"),
        ("notifications:owner:1", True, "never be delivered"),
        ("webhook:replay:x", True, "second time"),
    ],
)
async def test_each_names_its_key_and_the_effect(host, key, deleting, said):
    (sentence,) = await cautions(host, [record(key)], deleting=deleting)
    assert sentence.startswith(f"'{key}': ")
    assert said in sentence


async def test_a_pairing_code_is_not_shown(host):
    (sentence,) = await cautions(host, [record("pairing:telegram:482913")], deleting=False)
    assert "revives" in sentence
    assert "482913" not in sentence


async def test_other_keys_and_other_tenants_have_none(host, store):
    others = [record("exec:1"), record("conv:s:1"), record("cron:j", "acme")]
    assert await cautions(host, [*others, Address("default", "w", "cron:j")], deleting=True) == []
    await store.tenant("acme").storage.set("cron:j", "{}")
    assert await cautions(store.tenant("acme"), others, deleting=True) == []


async def test_a_purge_is_not_warned_of_what_its_rules_exclude(host):
    due = map(record, ["conv-session:s", "lineage:1", "sessions:s", "cron-history:job"])
    (sentence,) = await cautions(host, due, deleting=True, purging=True)
    assert sentence.startswith("'cron-history:job'")


async def test_a_large_selection_gives_one_short_sentence_a_kind(host):
    many = (record(f"{kind}:{n}") for n in range(5000) for kind in ("cron", "team"))
    jobs, _ = await cautions(host, many, deleting=True)
    assert jobs.startswith("'cron:0', 'cron:1', 'cron:2' and 4,997 more: ")
