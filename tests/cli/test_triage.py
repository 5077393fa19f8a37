import re
import shlex
import shutil
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.medea import TROUBLES, Medea, estate
from tests.support import ROOT, require, sql
from tf_memory.model.times import DAY, HOUR, MINUTE, SECOND, to_iso

TOKEN = "ghp_" + "FAKE" * 9


@pytest.fixture
def tenants(tmp_path, clock, monkeypatch):
    monkeypatch.setenv("TF_MEMORY_STORE", str(tmp_path / "estate"))
    return estate(tmp_path / "estate", clock)


def keys(medea, workflow):
    found = sql(medea.path, "SELECT key FROM workflow_memory WHERE workflow_id = ?", workflow)
    return sorted(key for (key,) in found)


def promtool(*words, text=None):
    require(shutil.which("promtool"), "promtool")
    done = subprocess.run(["promtool", *words], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_workflows_worst_first(cli, tenants, clock):
    listed = cli("workflows", "--json").objects
    assert [(each["tenant"], each["health"]) for each in listed[:5]] == list(TROUBLES.items())
    assert {each["health"] for each in listed[5:]} == {"ok"}
    assert (listed[0]["workflow"], listed[0]["name"], listed[4]["name"]) == (
        "sync",
        "Order sync",
        None,
    )
    assert listed[0]["last_write_at"] == to_iso(clock.now - 5 * HOUR)
    lines = cli("workflows", "-w", "Order sync").out.splitlines()
    assert re.split(r"  +", lines[3]) == [
        *("stalled", "larch", "Order sync", "ok 26h ago", "26h ago", "ran every 10m")
    ]


def test_a_broken_tenant_is_named_and_the_rest_are_listed(cli, tenants):
    tenants["alder"].path.write_text("no database" * 100)
    result = cli("workflows", status=3)
    assert ("alder" in result.err, "oak" in result.out) == (True, True)


def test_no_secret_and_no_control_character_is_shown(cli, tenants):
    tenants["alder"].workflow("odd", "[red]\x1b[2J")
    tenants["alder"].put("odd", f"lock:{TOKEN}", ago=HOUR)
    tenants["elm"].put("sync", f"seen:{TOKEN}", TOKEN, 8 * HOUR)
    for command in ("workflows", "doctor", "metrics"):
        for form in ([], ["--json"]):
            out = cli(command, *form, status=None).out
            assert ("FAKE" in out, "\x1b" in out, "alder" in out) == (False, False, True)


def test_only_some_kinds(cli, tenants):
    found = cli("doctor", "--only", "stalled", "--only", "failing", "--json", status=1).objects
    assert [(each["tenant"], each["finding"], each["key"]) for each in found] == [
        ("elm", "failing", "cursor:orders"),
        ("larch", "stalled", "cursor:orders"),
    ]
    assert cli("doctor", "--only", "secret").out == "No findings.\n"
    assert "stuck-flag" in cli("doctor", "--only", "stuck", status=2).err


def test_a_workflow_with_no_key_has_the_fields_of_any_finding(cli, tenants):
    tenants["alder"].runs("sync", "error", [SECOND, 2 * SECOND, 3 * SECOND])
    sql(tenants["alder"].path, "DELETE FROM workflow_memory")
    bare, other = cli("doctor", "--only", "failing", "--json", status=1).objects
    assert (bare["key"], list(bare)) == ("", list(other))
    cli("ack", "-t", "alder", "-w", "Order sync")
    cli("doctor", "-t", "alder")


def test_fixing_a_kind_everywhere_previews_then_acts_and_has_one_undo(cli, tenants):
    tenants["alder"].put("crm", "is_running", ago=2 * HOUR)
    tenants["alder"].runs("crm", "error", [2 * HOUR + SECOND])
    preview = cli("doctor", "--fix", "stuck-flag")
    assert "would delete 2 keys in 2 tenants" in preview.out
    assert "1 finding with no automatic fix" in preview.err
    cli("doctor", "--fix", "stuck-flag", "--yes", "--read-only", status=2)
    assert "lock:sync" in keys(tenants["oak"], "sync")

    (report,) = cli("doctor", "--fix", "stuck-flag", "--yes", "--json").objects
    assert keys(tenants["oak"], "sync") == ["config", "cursor:orders"]
    assert keys(tenants["alder"], "crm") == ["api_calls"]
    assert "import_lock" in keys(tenants["willow"], "crm")
    (undo,) = report["undo"]
    cli(*shlex.split(undo)[1:])
    assert len(cli("doctor", "--only", "stuck-flag", "--json", status=1).objects) == 3


@pytest.mark.parametrize("how", ["its command", "--fix"])
def test_a_deleted_workflows_keys_go_to_its_successor(cli, tenants, how):
    (finding,) = cli("doctor", "-t", "cedar", "--json", status=1).objects
    assert "would move 2 keys" in cli("doctor", "--fix", "orphaned").out
    words = shlex.split(finding["fix_command"])[1:]
    cli(*(words if how == "its command" else ["doctor", "--fix", "orphaned", "--yes"]))
    assert keys(tenants["cedar"], "sync") == ["config", "cursor:orders"]
    cli("doctor", "-t", "cedar")


def test_acknowledging(cli, tenants, clock):
    lock = ["import_lock", "-t", "willow", "-w", "CRM enrichment"]
    cli("ack", *lock, "--read-only", status=2)
    assert "To undo" in cli("ack", *lock, "--reason", f"legal hold {TOKEN}").out
    assert "1 acknowledged" in cli("doctor", "-t", "willow").out
    (shown,) = cli("doctor", "-t", "willow", "--all", "--json").objects
    assert shown["acknowledged"]["reason"].startswith("legal hold")
    said = cli("doctor", "-t", "willow", "--all").out + cli("history", *lock).out
    assert (said.count("legal hold"), "FAKE" in said + str(shown)) == (2, False)
    tenants["willow"].put("crm", "import_lock", "other-hold", 16 * DAY)
    cli("doctor", "-t", "willow", status=1)

    cli("ack", "cursor:orders", "-t", "elm", "-w", "sync")
    cli("doctor", "-t", "elm")
    cli("ack", "nothing", "-t", "elm", "-w", "sync", status=1)
    assert "no finding" in cli("ack", "config", "-t", "elm", "-w", "sync", status=2).err
    cli("ack", "-t", "elm", status=2)


def test_metrics(cli, tenants, tmp_path, clock):
    name = 'a "b" \\ {c}\nd é'
    Medea(tmp_path / "estate", 'odd"one', clock).workflow("w", name)
    sql(tenants["oak"].path, "UPDATE workflows SET name = CAST(x'61ff' AS TEXT) WHERE id = 'crm'")
    tenants["alder"].path.write_text("no database" * 100)
    text = cli("metrics", status=3).out
    promtool("check", "metrics", text=text)
    samples = {
        (
            each.name.removeprefix("tf_memory_"),
            *(each.labels[n] for n in sorted(each.labels)),
        ): each.value
        for family in text_string_to_metric_families(text)
        for each in family.samples
    }
    assert (samples["tenant_up", "alder"], samples["tenant_up", "oak"]) == (0, 1)
    assert [samples["findings", "stuck-flag", name] for name in ("oak", "elm")] == [1, 0]
    assert samples["keys", "live", "oak"] == 4
    assert samples["workflow_needs_attention", "disabled", "Order sync", "hazel", "sync"] == 1
    assert samples["workflow_needs_attention", "ok", name, 'odd"one', "w"] == 0
    age = samples["workflow_last_run_age_seconds", "Order sync", "elm", "sync"]
    assert age == (2 * MINUTE - 4 * SECOND) / 1000
    assert not re.search("lock:sync|import_lock|legal-hold|cursor", text)


def test_the_documented_alert_rules(cli, tenants, tmp_path):
    (rules,) = re.findall(
        r"^```yaml\n(.*?)^```", (ROOT / "docs/reference/doctor.md").read_text(), re.S | re.M
    )
    (tmp_path / "rules.yml").write_text(rules)
    promtool("check", "rules", tmp_path / "rules.yml")
    given = {each["metric"] for each in cli("metrics", "--json").objects}
    assert set(re.findall(r"tf_memory_\w+", rules)) <= given
