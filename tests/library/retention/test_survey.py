"""Statuses for a page, surveys and previews."""

import json
import random
from datetime import timedelta

import pytest

import tf_memory
from tests.library.retention.records import (
    DEFAULT,
    NOW,
    ago,
    judged,
    lineage,
    message,
    put,
    whole_session,
)
from tests.support import copy_shared
from tf_memory import Space, View, retention
from tf_memory.model.times import DAY, to_datetime
from tf_memory.retention import Keep, Permanent, Policy, surveying


async def test_the_sample_preview_names_exactly_what_is_due(sample_triggerfish, tmp_path, clock):
    labels = json.loads(
        copy_shared("samples/triggerfish-retention.json", tmp_path / "l").read_text()
    )
    before = sample_triggerfish.read_bytes()
    async with tf_memory.open(sample_triggerfish, clock=clock) as store:
        plan = await retention.plan_purge(store.tenant("default"), DEFAULT)
        previewed = [entry.key async for entry, _ in plan.entries()]
    assert previewed == sorted(label["key"] for label in labels if label["due"])
    assert len(plan) == 34
    assert sample_triggerfish.read_bytes() == before


async def test_a_survey_adds_up_each_namespace(tenant, clock):
    old = json.dumps({"createdAt": ago(31), "out": "é"}, ensure_ascii=False)
    rows = {f"exec:{days}": {"createdAt": ago(days)} for days in (29, 28, 20, -400)}
    await put(tenant, rows | {"exec:old": old, "exec:odd": "?", "skills:a": "", "loose": ""})
    await tenant.workflow("w").set("flag", "1", ttl=1)
    await tenant.workflow("w").set("cursor", "1")
    clock.advance(1)
    seen = []
    survey = await retention.survey(tenant, DEFAULT, progress=lambda *step: seen.append(step))
    execs, skills, loose = survey.namespaces
    assert (execs.rule, execs.kept, execs.due, execs.unknown, execs.total) == (
        "30 days",
        4,
        1,
        1,
        6,
    )
    assert execs.due_bytes == survey.due_bytes == len(f"exec:old{old}".encode())
    assert execs.next_due == to_datetime(NOW + DAY)
    assert survey.weeks == [2, 1] + [0] * (retention.WEEKS - 2)
    assert (skills.permanent, loose.namespace, loose.rule) == (1, None, "no rule")
    assert (survey.due, survey.expired, survey.expired_bytes) == (1, 1, 5)
    assert seen[-1] == (9, 9)
    later = await retention.survey(tenant, DEFAULT, to_datetime(NOW) + timedelta(days=3))
    assert later.due == 3


async def test_endless_namespaces_are_pooled_but_never_one_with_a_rule(tenant):
    await put(tenant, {f"a{n}:x": "" for n in range(300)} | {"exec:1": {"createdAt": ago(99)}})
    survey = await retention.survey(tenant, DEFAULT)
    assert [(t.namespace, t.total) for t in survey.namespaces[-2:]] == [("exec", 1), (None, 100)]


async def test_a_page_of_cut_entries_has_the_statuses_of_the_whole(tenant):
    await put(tenant, whole_session("a", 40, 2) | whole_session("b", 40) | lineage("l", 99))
    page = await tenant.page(View(Space.RECORDS), preview=3)
    assert await retention.statuses(tenant, page, DEFAULT) == [*(await judged(tenant)).values()]
    await put(tenant, {page[0].key: None})
    assert (await retention.statuses(tenant, page[:1], DEFAULT))[0].state == "unknown"


async def test_a_live_sessions_status_reads_only_its_last_messages(tenant, monkeypatch):
    await put(tenant, whole_session("main", *[99] * 3000, 1))
    scan, read = tenant._gateway.scan, []

    async def counting(query):
        page = await scan(query)
        read.extend(page.items)
        return page

    monkeypatch.setattr(tenant._gateway, "scan", counting)
    entry = await tenant.entry(None, "sessions:main")
    assert (await retention.statuses(tenant, [entry], DEFAULT))[0].state == "kept"
    assert len(read) <= 20


async def test_a_page_says_when_it_did_not_read_a_whole_conversation(tenant, monkeypatch):
    monkeypatch.setattr(surveying, "_DEPTH_FOR_A_PAGE", 20)
    await put(tenant, whole_session("s", *[99] * 30) | message("s", 0, 1))
    (status,) = await retention.statuses(tenant, [await tenant.entry(None, "sessions:s")], DEFAULT)
    assert status.reason.startswith("going by its last 20 messages, ")
    assert (await judged(tenant))["sessions:s"].state == "kept"


async def test_records_can_be_narrowed_to_a_namespace_and_a_state(tenant):
    await put(tenant, whole_session("a", 40, 2))
    found = retention.records(tenant, DEFAULT, "conv", state=retention.RetentionState.DUE)
    assert [entry.key async for entry, _ in found] == ["conv:a:000000000000"]


async def test_a_preview_streams_what_it_judged_and_leaves_out_what_changed(tenant):
    await put(tenant, whole_session("a", 40) | lineage("l", 99))
    plan, expected = await retention.plan_purge(tenant, DEFAULT), await judged(tenant)
    assert plan.bytes == sum([len(e.key) + e.size async for e, _ in plan.entries()])
    await put(tenant, {"taint:a": "RESTRICTED"})
    del expected["taint:a"]
    assert {entry.key: status async for entry, status in plan.entries()} == expected


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("settings", [{}, {"conv": Keep(timedelta(5))}, {"lineage": Permanent()}])
async def test_a_walk_judges_as_a_look_at_each_record_does(tenant, monkeypatch, seed, settings):
    chance, rows, policy = random.Random(seed), {}, Policy(settings)
    for number in range(30):
        ages = [chance.choice([1, 20, 40, 50, 100]) for _ in range(chance.choice([1, 3, 25]))]
        ages.sort(reverse=chance.random() < 0.7)
        id = chance.choice([f"s{number}", f"s{number - 1}:sub", f"s{number - 1}-b"])
        rows |= whole_session(id, *ages) | lineage(f"l{number}", ages[0])
    rows |= dict.fromkeys(chance.sample(sorted(rows), 8), "?") | {"conv:s1": "?", "lineage-x": ""}
    rows |= dict.fromkeys(["lineage-~", "lineage-é", "lineage.", "conv-session:~x", "conv."], "")
    await put(tenant, rows | dict.fromkeys(chance.sample(sorted(rows), 15)))
    monkeypatch.setattr(surveying, "_ROWS_PER_PAGE", 60 if seed else 7)
    walk = surveying.Surveyor(tenant, policy, NOW).walk(None)
    walked = [(item.ref.key, found.status) async for page in walk for item, found in page]
    assert sorted(walked) == sorted((await judged(tenant, policy)).items())
