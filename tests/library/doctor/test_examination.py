import asyncio
from pathlib import Path

import pytest

import tf_memory
from tests.support import sql
from tf_memory import ConflictError, InputError, Operator, StoreError
from tf_memory.doctor import Action, apply_fix, examine, examine_all, explain, moving_to
from tf_memory.doctor.siblings import family_of
from tf_memory.model.times import DAY, HOUR, MINUTE, to_iso


class Scene:
    """One tenant, written as of some time ago."""

    def __init__(self, store, clock):
        self.tenant, self.clock = store.tenant("acme"), clock
        self.path = Path(store.location, "acme.db")

    async def put(self, key, value=True, ago=5 * HOUR, ttl=None, workflow="sync"):
        self.clock.now -= ago
        await self.tenant.workflow(workflow).set(key, value, ttl)
        self.clock.now += ago

    def runs(self, *runs):
        self.workflows()
        sql(self.path, "CREATE TABLE runs (workflow_id, status, started_at, ended_at)")
        for status, ago in runs:
            start = to_iso(self.clock.now - ago)
            end = start if status in ("success", "error") else None
            sql(self.path, "INSERT INTO runs VALUES ('sync', ?, ?, ?)", status, start, end)

    def workflows(self):
        sql(self.path, "CREATE TABLE IF NOT EXISTS workflows AS SELECT 'sync' id, 'Sync' name")

    async def found(self):
        return [(finding.kind, finding.entry.key) for finding in await examine(self.tenant)]


@pytest.fixture
def scene(store, clock):
    return Scene(store, clock)


@pytest.mark.parametrize("days", [0, 1, 7, 60])
async def test_the_samples_have_exactly_their_planted_faults(sample_tenants, clock, days):
    clock.now += days * DAY
    async with tf_memory.open(sample_tenants, clock=clock) as store:
        for name in ("acme", "globex"):
            tenant = store.tenant(name)
            findings = await examine(tenant)
            assert [(finding.kind, finding.entry.key) for finding in findings] == [
                ("stuck-flag", "lock:sync"),
                ("missing-ttl", "alerted:incident:3999"),
                ("orphaned", "cursor:legacy"),
            ]
            assert [finding.fix.automatic for finding in findings] == [True, True, False]
            entries = tenant.entries(tf_memory.View(tf_memory.Space.WORKFLOWS), preview=2)
            explained = [found async for e in entries for found in await explain(tenant, e)]
            assert set(explained) == set(findings)


async def test_the_triggerfish_sample_is_healthy(sample_triggerfish, clock):
    async with tf_memory.open(sample_triggerfish, clock=clock) as store:
        assert [finding async for finding in examine_all(store)] == []


@pytest.mark.parametrize(
    ("ago", "runs", "evidence"),
    [
        (5 * HOUR, None, "Set 5h ago with no TTL; no run is on record that could hold it."),
        (30 * MINUTE, None, None),
        (5 * HOUR, [("error", 5 * HOUR)], "the last run failed then"),
        (20 * MINUTE, [("error", 20 * MINUTE)], "the last run failed then"),
        (2 * MINUTE, [("error", 2 * MINUTE)], None),
        (5 * HOUR, [("success", HOUR)], "no run is active, and the last one ended 1h ago"),
        (5 * HOUR, [("running", 6 * HOUR)], None),
        (5 * HOUR, [("pending", 5 * HOUR - MINUTE)], None),
        (5 * HOUR, [("recovering", 6 * HOUR), ("error", 5 * HOUR)], None),
        (5 * HOUR, [("running", HOUR)], "the active run started 4h after that"),
        (30 * DAY, [("paused", 30 * DAY), ("success", HOUR)], None),
        (30 * DAY, [("running", 30 * DAY)], None),
    ],
)
async def test_what_runs_explain(scene, ago, runs, evidence):
    await scene.put("lock:sync", ago=ago)
    if runs:
        scene.runs(*runs)
    findings = await examine(scene.tenant)
    assert [evidence in finding.evidence for finding in findings] == [True] * bool(evidence)


@pytest.mark.parametrize(
    ("runs", "automatic"),
    [
        ([], False),
        ([("success", 5 * HOUR)], False),
        ([("error", HOUR)], False),
        ([("error", 9 * HOUR), ("running", HOUR)], False),
        ([("error", 5 * HOUR)], True),
        ([("error", 5 * HOUR), ("success", HOUR)], True),
    ],
)
async def test_only_a_run_that_failed_then_makes_the_fix_automatic(scene, runs, automatic):
    await scene.put("lock:sync")
    scene.runs(*runs)
    (finding,) = await examine(scene.tenant)
    assert finding.fix.automatic == automatic
    assert await explain(scene.tenant, finding.entry) == [finding]


async def test_a_run_that_was_left_running_needs_a_person(scene, store):
    await scene.put("lock:sync", ago=30 * DAY)
    scene.runs(("running", 30 * DAY), ("success", HOUR))
    (finding,) = await examine(scene.tenant)
    assert "running for 30d" in finding.evidence
    with pytest.raises(InputError, match="no automatic fix"):
        await apply_fix(Operator(store), finding)


async def test_a_flag_with_a_ttl_and_expired_keys_are_no_findings(scene):
    await scene.put("lock:sync", ttl=86400)
    await scene.put("password", "FAKE", ttl=1)
    await scene.put("old", ttl=1, workflow="gone")
    scene.workflows()
    assert await scene.found() == []


async def test_every_kind_in_order_with_its_fix(scene, store, clock):
    for number in range(3):
        await scene.put(f"seen:{number}", ttl=86400)
    await scene.put("seen:9")
    await scene.put("lock:sync")
    await scene.put("log", "x" * 950_000)
    await scene.put("api_key", "FAKE-1")
    await scene.put("lock:sync", workflow="gone")
    scene.runs(("error", 5 * HOUR))
    stuck, secret, large, stray, orphan = findings = await examine(scene.tenant)
    kinds = ["stuck-flag", "secret", "near-cap", "missing-ttl", "orphaned"]
    assert [finding.kind for finding in findings] == kinds
    assert findings == sorted(findings, key=lambda finding: finding.sort_key)
    assert "FAKE" not in secret.evidence
    assert "95%" in large.evidence

    operator = Operator(store)
    assert (await apply_fix(operator, stray)).after.row.expires_at == clock.now + DAY
    await apply_fix(operator, moving_to(orphan, None), "ticket 7")
    await apply_fix(operator, stuck)
    reasons = [entry.reason async for entry in scene.tenant.journal.entries()]
    assert reasons == ["doctor: stuck-flag", "ticket 7", "doctor: missing-ttl"]
    await operator.undo("acme")
    assert await scene.tenant.entry("sync", "lock:sync") == stuck.entry

    with pytest.raises(InputError, match="cannot be undone"):
        await apply_fix(operator, secret)
    await apply_fix(operator, secret, erase=True)
    assert "FAKE" not in str(sql(scene.path, "SELECT * FROM tfm_journal"))
    assert await scene.found() == [("stuck-flag", "lock:sync"), ("near-cap", "log")]


async def test_a_fix_spares_a_row_that_was_written_since(scene, store):
    await scene.put("lock:sync")
    scene.runs(("error", 5 * HOUR))
    (finding,) = await examine(scene.tenant)
    await scene.put("lock:sync", ago=0)
    with pytest.raises(ConflictError):
        await apply_fix(Operator(store), finding)


@pytest.mark.parametrize(
    ("key", "value", "action"),
    [
        ("db_password", "FAKE", Action.ERASE),
        ("note", "ghp_" + "FAKE" * 9, Action.ERASE),
        ("seen:ghp_" + "FAKE" * 9, "1", Action.ERASE),
        ("config", '{"auth":{"token":"FAKE"},"n":1}', Action.MANUAL),
        ("cursor:orders", '{"page":1,"token":"FAKE-1"}', None),
        ("account_key", "acct_1A2b3C4d5E6f", None),
        ("lock:credentials", "run_1A2b3C4d5E6f", None),
        ("skills:password-generator", '{"id":"0bf42b58-9d2d"}', None),
        ("tokens", '{"access_token":"FAKE0FAKE0","n":1}', Action.MANUAL),
        ("token:refresh", "FAKE0FAKE0", Action.ERASE),
        ("sync:token", "FAKE-1", None),
        ("errors", "login failed, bad password: try again", None),
        ("secret_plan", "launch on Monday", None),
        ("pairing:telegram:123456", '{"code":"123456"}', None),
    ],
)
async def test_secrets(scene, key, value, action):
    await scene.tenant.storage.set(key, value)
    assert [f.fix.action for f in await examine(scene.tenant)] == [action] * bool(action)


@pytest.mark.parametrize(
    ("key", "family"),
    [
        ("alerted:incident:42", "alerted:incident:*"),
        ("alerted:db-down", "alerted:*"),
        ("user:7:session", "user:*:session"),
        ("seen_2026-12-30", "seen_*"),
        ("order_123:seen", "*:seen"),
        ("s3:bucket", "s3:*"),
        ("seen/a", "seen/*"),
        ("alerted:incident:count", None),
        ("retry_count", None),
    ],
)
def test_families(key, family):
    assert family_of(key) == family


@pytest.mark.parametrize(
    ("with_ttl", "without", "found"), [(2, 1, 0), (3, 1, 1), (5, 5, 0), (9, 3, 3)]
)
async def test_a_missing_ttl_needs_a_clear_majority(scene, with_ttl, without, found):
    for number in range(with_ttl + without):
        await scene.put(f"seen:{number}", ttl=60 if number < with_ttl else None)
    await scene.put("seen:1", workflow="another")
    assert len(await scene.found()) == found


async def test_findings_past_the_limit_are_counted(scene):
    for number in range(7):
        await scene.put(f"k{number}:password", "FAKE")
    await scene.put("lock")
    scene.workflows()
    findings = await examine(scene.tenant, limit=3)
    assert [finding.more for finding in findings] == [0, 0, 0, 4]
    assert "4 more" in findings[-1].evidence


async def test_undecodable_rows_are_examined(scene):
    await scene.put("lock:sync")
    for key, value in (("lock:a", "x'00ff'"), ("lock:b", "CAST(x'61ff' AS TEXT)")):
        sql(scene.path, f"INSERT INTO workflow_memory VALUES ('sync', ?, {value}, 1, NULL)", key)
    assert await scene.found() == [("stuck-flag", "lock:sync")]


async def test_a_broken_tenant_is_named_and_the_others_are_served(scene, store):
    await scene.put("lock:sync")
    scene.path.with_name("aaa.db").write_text("no database" * 100)
    results = [result async for result in examine_all(store)]
    assert [r.tenant for r in results if isinstance(r, StoreError)] == ["aaa"]
    assert [r.entry.key for r in results if not isinstance(r, StoreError)] == ["lock:sync"]


async def test_it_yields_and_can_be_cancelled(clock, monkeypatch):
    monkeypatch.setattr("tf_memory.doctor.examination._ROWS_PER_PAGE", 100)
    async with tf_memory.open("memory://", clock=clock) as store:
        async with store.tenant("acme").workflow("sync").transaction() as keys:
            for number in range(3000):
                keys.set(f"k{number}", "1")
        task = asyncio.create_task(examine(store.tenant("acme")))
        for _ in range(20):
            await asyncio.sleep(0)
        assert task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
