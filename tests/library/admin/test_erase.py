"""What an erase leaves in the journal."""

from pathlib import Path

import pytest

import tf_memory
from tests.support import write_lock
from tf_memory import Address, Operator, Selection, Space, transfer
from tf_memory.find import Held, traces
from tf_memory.journal import format
from tf_memory.testing.journal import FLAG, seen, stored

TOKEN = "ghp_FAKE" + "a1B2" * 8


async def history(store, address):
    journal = store.tenant("acme").journal
    return [pair async for pair in journal.of_key(address.workflow, address.key)]


async def journal_text(store):
    return repr(await stored(store, Space.JOURNAL))


async def test_a_name_is_kept_nowhere_but_its_history_says_that_it_was_erased(any_location, clock):
    named = Address("acme", "sync", f"seen:{TOKEN}")
    async with tf_memory.open(any_location, clock=clock) as store:
        operator = Operator(store)
        await operator.set(FLAG, "1", reason=f"see {named.key}, lock:sync")
        await operator.set(named, "1", reason=f"{TOKEN} leaked")
        chosen = Selection([await seen(store, named)])
        await operator.expire_all(chosen, 60, summary=f"seen:{TOKEN[:20]}*")
        receipt = await operator.delete(named, erase=True, reason=f"ticket 7, {named.key}")
        assert "FAKE" not in await journal_text(store)
        found = await history(store, named)
        assert [(e.action, e.reason, c.erased, c.ref) for e, c in found] == [
            ("erase", "ticket 7, (erased)", True, named.ref),
            ("expire", None, True, named.ref),
            ("set", "(erased) leaked", True, named.ref),
        ]
        assert (found[0][0].id, found[0][0].count) == (receipt.id, 1)
        assert (await history(store, FLAG))[0][0].reason == "see (erased), lock:sync"
        assert (await operator.delete(named, erase=True)).id is None


async def test_a_short_secret_in_a_name_leaves_no_digest_to_try_guesses_on(store):
    code = Address("acme", None, "pairing:telegram:123456")
    await Operator(store).set(code, "{}")
    await Operator(store).delete(code, erase=True)
    assert format.digest_of(code.ref) not in await journal_text(store)


async def test_erasing_what_only_the_journal_holds_is_on_record(store, clock):
    await Operator(store).set(FLAG, "FAKE")
    await Operator(store).delete(FLAG)
    receipt = await Operator(store).delete(FLAG, erase=True, reason="audit")
    assert (await store.tenant("acme").journal.entry(receipt.id)).reason == "audit"
    assert await store.tenant("acme").find_workflow("sync") == "sync"
    for _ in range(3):
        clock.advance(366 * 86_400)
        await Operator(store).compact()
    assert [ref.key for ref in await stored(store, Space.JOURNAL)] == ["head", "local.clock"]


async def test_a_plain_word_stays_in_the_reasons_of_other_keys(store):
    await Operator(store).set(FLAG, "1", reason="rewind the cursor")
    await Operator(store).set(Address("acme", "sync", "cursor"), "1")
    await Operator(store).delete(Address("acme", "sync", "cursor"), erase=True)
    assert (await history(store, FLAG))[0][0].reason == "rewind the cursor"


async def test_the_other_keys_of_an_earlier_change_can_still_be_undone(store):
    other = Address("acme", "sync", "other")
    for address in (FLAG, other):
        await Operator(store).set(address, "1")
    chosen = Selection([await seen(store), await seen(store, other)])
    deletion = (await Operator(store).delete_all(chosen)).entries["acme"]
    await Operator(store).delete(FLAG, erase=True)
    report = await Operator(store).undo("acme", deletion)
    assert (report.applied, report.skipped) == (1, 1)
    assert list(await stored(store, Space.WORKFLOWS)) == [other.ref]


async def test_past_values_can_be_erased_from_under_a_key_that_stays(store):
    await Operator(store).set(FLAG, "FAKE")
    await Operator(store).set(FLAG, "clean")
    entry, tenant = await seen(store), store.tenant("acme")
    found = [trace async for trace in traces(tenant, where=lambda each: "FAKE" in each.text)]
    assert [(trace.held, trace.entry) for trace in found] == [(Held.PAST, entry)]
    assert (await Operator(store).delete_all(Selection(found))).applied == 0
    assert (await Operator(store).delete_all(Selection(found), erase=True)).applied == 1
    assert await seen(store) == entry
    assert "FAKE" not in await journal_text(store)


async def test_a_key_that_came_back_since_the_preview_is_skipped(store):
    await Operator(store).set(FLAG, "old")
    await Operator(store).delete(FLAG)
    chosen = Selection([trace async for trace in traces(store.tenant("acme"), "lock:*")])
    await store.tenant("acme").workflow("sync").set(FLAG.key, "new")
    assert (await Operator(store).delete_all(chosen, erase=True)).skipped_keys == [FLAG]
    assert (await seen(store)).text == "new"


@pytest.mark.parametrize("edited_before", [False, True])
async def test_an_edit_can_keep_no_copy(any_location, clock, edited_before):
    async with tf_memory.open(any_location, clock=clock) as store:
        operator = Operator(store)
        await operator.set(FLAG, '{"token":"FAKE"}', expiry=60)
        if edited_before:
            await operator.set(FLAG, "{}")
        receipt = await operator.set(await seen(store), "{}", erase=True)
        assert (receipt.after.text, receipt.after.row.expires_at) == ("{}", clock.now + 60_000)
        assert "FAKE" not in await journal_text(store)
        assert (await history(store, FLAG))[0][0].id == receipt.id
        with pytest.raises(tf_memory.InputError, match="cannot be undone"):
            await operator.undo("acme")


async def test_an_edit_that_is_refused_erases_nothing(store):
    await Operator(store).set(FLAG, "FAKE")
    with pytest.raises(tf_memory.InputError, match="mask"):
        await Operator(store).set(FLAG, "••••••••", erase=True)
    assert (await Operator(store).undo("acme")).applied == 1


async def move(store, address, **to):
    chosen = Selection([await store.tenant(address.tenant).entry(address.workflow, address.key)])
    plan = await transfer.plan_move(store, chosen, create=True, **to)
    assert (await plan.apply(Operator(store))).applied == 1


@pytest.mark.parametrize("by_an_edit", [False, True])
async def test_a_moved_key_loses_its_copies_under_every_old_name(any_location, clock, by_an_edit):
    async with tf_memory.open(any_location, clock=clock) as store:
        operator, inbox = Operator(store), Address("acme", "sync", "inbox")
        await operator.set(inbox, "earlier")
        await operator.delete(inbox)
        await operator.set(inbox, "FAKE 1")
        await operator.set(inbox, "FAKE 2")
        await move(store, inbox, to_key="old:name")
        await operator.set(inbox, "later")
        await move(store, Address("acme", "sync", "old:name"), to_workflow="other")
        await move(store, Address("acme", "other", "old:name"), to_tenant="globex", to_key="new")
        await operator.undo("globex")
        await move(store, Address("acme", "other", "old:name"), to_tenant="globex", to_key="new")
        new = Address("globex", "other", "new")
        await (
            operator.set(new, "", erase=True) if by_an_edit else operator.delete(new, erase=True)
        )
        journal = await journal_text(store)
        assert ("FAKE" in journal, "old:name" in journal) == (False, by_an_edit)
        assert (journal.count("earlier"), journal.count('"later"')) == (2, 1)
    if "://" not in any_location:
        assert not any(b"FAKE" in path.read_bytes() for path in Path(any_location).iterdir())


async def test_a_tenant_that_a_key_came_from_cannot_stop_its_erase(store, tmp_path):
    await Operator(store).set(FLAG, "FAKE")
    await move(store, FLAG, to_tenant="globex")
    with write_lock(tmp_path / "tenants" / "acme.db"):
        receipt = await Operator(store).delete(Address("globex", "sync", FLAG.key), erase=True)
    assert receipt
    assert "moved here from 'acme'" in receipt.remains[0]


async def test_an_undo_counts_each_key_whose_name_was_erased(store):
    operator, named = Operator(store), [Address("acme", "sync", name) for name in "abc"]
    for address in named:
        await operator.set(address, "1")
    chosen = Selection([await seen(store, address) for address in named])
    entry = (await operator.expire_all(chosen, 60)).entries["acme"]
    for address in named[:2]:
        await operator.delete(address, erase=True)
    report = await operator.undo("acme", entry)
    assert (report.applied, report.skipped) == (1, 2)
