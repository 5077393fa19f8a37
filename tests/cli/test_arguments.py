"""Which store, tenant and workflow a command line means, and what is an option."""

import shlex

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.cli.support import W, files, name_workflows, row, seed
from tests.support import output_of, python
from tf_memory.doctor import Kind
from tf_memory_console.cli.program import program

COMMANDS = program.list_commands(click.Context(program))
CHANGES = [
    ("set", "retries", "0", *W),
    ("append", "retries", "0", *W),
    ("incr", "retries", *W),
    ("expire", "retries", "1h", *W),
    ("rm", "retries", *W),
    ("rm", "--match", "*", "--yes"),
    ("expire", "--match", "*", "1h", "--yes"),
]


def test_a_new_command_needs_only_its_file(folder, tmp_path):
    (tmp_path / "where.py").write_text(
        "from tf_memory_console.cli import options\n"
        "@options.command([], ['where'])\n"
        "async def run(session):\n"
        "    'Print the location.'\n"
        "    session.out.line(session.store.location)\n"
    )
    script = """
        import sys
        from tf_memory_console.cli import commands, main

        commands.__path__.append(sys.argv.pop(1))
        main()
    """
    assert output_of(python(script, tmp_path, "where")).strip() == str(folder)
    assert "More:\n  where " in output_of(python(script, tmp_path, "--help"))


def test_the_store_is_the_option_then_the_variable_then_the_file_then_triggerfishs(
    cli, clock, tmp_path, monkeypatch
):
    base = tmp_path / "base"
    monkeypatch.setenv("TRIGGERFISH_DATA_DIR", str(base))
    assert "tf-memory demo" in cli("get", "who", status=2).err
    for name in ("base/data/triggerfish", "configured", "named", "variable", "option"):
        seed(tmp_path / f"{name}.db", clock, {"who": name}, tenant="default", workflow=None)
    assert cli("get", "who").out == "base/data/triggerfish"
    (base / "triggerfish.yaml").write_text(f"storage:\n  url: {tmp_path}/configured.db\n")
    (base / "data/triggerfish.db").unlink()
    assert cli("get", "who").out == "configured"
    (tmp_path / "other.yaml").write_text("storage: {url: named.db}")
    assert cli("get", "who", "--config", "other.yaml").out == "named"
    monkeypatch.setenv("TF_MEMORY_STORE", "variable.db")
    assert cli("get", "who", "--config", "other.yaml").out == "variable"
    assert cli("get", "who", "--store", "option.db").out == "option"
    assert "empty" in cli("get", "who", "-s", "", status=2).err


@pytest.mark.parametrize("words", [("tenants",), ("ls",), ("purge", "--yes"), CHANGES[0], ()])
def test_a_mistake_in_the_configuration_is_named(cli, folder, tmp_path, words):
    (tmp_path / "c.yaml").write_text("storage:\n  retension: {}\n")
    before = files(folder)
    assert "retension" in cli(*words, "--config", "c.yaml", status=2).err
    assert files(folder) == before


def test_a_mistake_in_triggerfishs_own_file_stops_what_needs_the_rules(
    cli, acme, tmp_path, monkeypatch
):
    monkeypatch.setenv("TRIGGERFISH_DATA_DIR", str(tmp_path))
    (tmp_path / "triggerfish.yaml").write_text("storage: {retention: {sessions: soon}}")
    for words in (["ls"], ["purge", "--yes"], ["set", "note", "1", "--json"]):
        assert "sessions" in cli(*words, status=2).err
    cli("get", "note", status=1)


@pytest.mark.parametrize("words", [*CHANGES, ("get", "retries", *W), ("undo",), ("exec", *W)])
def test_several_tenants_need_one_named(cli, two_tenants, words):
    before = files(two_tenants)
    assert "--tenant" in cli(*words, status=2).err
    assert files(two_tenants) == before


@pytest.mark.parametrize("words", [("set", "k", "1"), ("incr", "k"), ("ls",), ("rm", "k")])
@pytest.mark.parametrize(
    ("typo", "meant"),
    [(("-s", "tenats"), "tenants"), (("-t", "acne"), "acme"), (("-w", "synk"), "sync")],
)
def test_a_typo_creates_nothing_and_gets_a_suggestion(cli, folder, tmp_path, words, typo, meant):
    before = files(tmp_path)
    assert f"Did you mean '{meant}'" in cli(*words, *typo, status=2).err
    assert files(tmp_path) == before
    assert not (tmp_path / "tenats").exists()


def test_create_makes_the_store_the_tenant_and_the_workflow(cli, tmp_path):
    words = ("set", "k", "1", "-s", "new/", "-t", "acme", *W)
    assert "--create" in cli(*words, status=2).err
    cli(*words, "--create")
    cli("set", "k", "2", "-s", "one.db", *W, "--create")
    assert (row(tmp_path / "new/acme.db", "k")[0], row(tmp_path / "one.db", "k")[0]) == ("1", "2")


def test_a_workflow_is_named_by_any_id_or_a_unique_name(cli, folder, acme, clock):
    names = {"-Shz": "Alerts", "_1b7": "Twin", "--t": "Twin", "-t9": "Last"}
    name_workflows(acme, names)
    for id in names:
        seed(folder, clock, {"k": id}, workflow=id)
        assert cli("get", "k", "-w", id).out == cli("get", f"--workflow={id}", "k").out == id
    assert cli("get", "k", "-w", "Alerts").out == "-Shz"
    assert "'_1b7'" in cli("set", "k", "x", "-w", "Twin", "--create", status=2).err
    assert "Twin (_1b7)" in cli("ls").out


def test_a_workflows_name_is_looked_up_in_each_tenant(cli, two_tenants, clock):
    for tenant, id in (("acme", "a1"), ("globex", "g1")):
        seed(two_tenants, clock, {"k": "1"}, tenant=tenant, workflow=id)
        name_workflows(two_tenants / f"{tenant}.db", {id: "Digest"})
    found = cli("ls", "-w", "Digest", "--json").objects
    assert [each["workflow"] for each in found] == ["a1", "g1"]
    assert [each["tenant"] for each in cli("export", "-w", "g1").objects] == ["globex"]


def test_a_workflow_outlives_its_last_key(cli, folder):
    cli("set", "k", "1", "-w", "Brief", "--create")
    cli("rm", "k", "-w", "Brief")
    cli("rm", "k", "-w", "Brief")
    cli("get", "k", "-w", "Brief", status=1)
    assert len(cli("history", "k", "-w", "Brief", "--json").objects) == 2
    cli("get", "k", "-w", "brief", status=2)


@pytest.mark.parametrize("value", ["-1", "-0.5", "-.5e3", "- item", "-----BEGIN", "---", "", "-é"])
def test_a_value_can_start_with_a_dash(cli, acme, value):
    cli("set", "k", value, *W)
    assert row(acme, "k")[0] == value


def test_after_two_dashes_everything_is_data(cli, acme):
    cli("set", *W, "--", "--key", "--json")
    assert row(acme, "--key")[0] == "--json"


@pytest.mark.parametrize(
    "rest",
    [
        "--no-tll",
        "--tll 1h",
        "-ttl 1h -t acme",
        "-json",
        "—no-ttl",
        "---json",
        "--TTL=1h",
        "'--ttl 1h'",
        "-x",
        "-the -t acme",
        "1 --reason --json",
        "1 --json=no",
        "1 2",
        "1 --ttl 1h --no-ttl",
        "1 --ttl",
    ],
)
def test_a_mistyped_option_is_never_stored(cli, acme, rest):
    assert cli("set", "k", *W, *shlex.split(rest), status=2).out == ""
    assert row(acme, "k") is None


def test_no_command_line_crashes(cli, folder):
    words = st.sampled_from(["-w", "sync", "-t", "--ttl", "--", "-", "--json", "--match", "-n"])
    text = st.text("-=*\\\n\x1b\udcffé1k ", max_size=4)
    names = st.sampled_from(["set", "incr", "rm", "ls", "get", "expire", "history", "undo"])

    @given(names, st.lists(words | text, max_size=5))
    def check(name, rest):
        result = cli(name, *rest, status=None)
        assert result.status in (0, 1, 2, 3)
        assert "\x1b" not in result.err

    check()


@pytest.mark.parametrize("words", [*CHANGES, ("undo",), ("purge", "--yes"), ("copy", "elsewhere")])
def test_read_only_refuses_every_change(cli, folder, tmp_path, words):
    before = files(tmp_path)
    assert "read-only" in cli(*words, "--read-only", status=2).err
    assert "read-only" in cli("--read-only", *words, status=2).err
    assert files(tmp_path) == before


@pytest.mark.parametrize("words", CHANGES)
def test_every_change_takes_a_reason(cli, folder, words):
    cli(*words, "--reason", "-ticket 4711")
    [entry] = cli("history", "--json").objects
    assert (entry["actor"], entry["reason"]) == ("tester", "-ticket 4711")


@pytest.mark.parametrize("words", [("purge", "--yes"), ("exec", *W)])
def test_a_reason_that_is_too_long_is_refused_at_the_start(cli, folder, words):
    assert "reason" in cli(*words, "--reason", "x" * 5000, status=2).err


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_that_parse(cli, name):
    assert f"  {name} " in cli("--help").out
    examples = cli(name, "--help").out.partition("Examples:\n")[2].splitlines()
    assert examples
    for example in examples:
        words = shlex.split(example)[1:]
        end = next((at for at, word in enumerate(words) if word in "<>|"), len(words))
        command = program.get_command(None, name)
        command.make_context(name, words[words[0] == name : end])


@pytest.mark.parametrize("name", [None, *COMMANDS])
def test_help_gives_each_command_and_option_one_line(cli, monkeypatch, name):
    monkeypatch.setenv("COLUMNS", "80")
    help = cli(*filter(None, [name]), "--help").out
    assert not [line for line in help.splitlines() if line.startswith("   ")]


def test_the_doctors_help_names_every_kind(cli):
    assert all(kind in cli("doctor", "--help").out for kind in Kind)


def test_a_wrong_command_gets_a_suggestion(cli, folder):
    assert "Did you mean history" in cli("histroy", status=2).err
    assert "put -s before it" in cli(folder, status=2).err


def test_version(cli):
    assert cli("--version").out.startswith("tf-memory 0.")


def test_the_console_refuses_a_pipe_but_names_a_typo_first(cli, folder):
    assert "needs a terminal" in cli(status=2).err
    assert "Did you mean" in cli("-s", "tenats", status=2).err


@pytest.mark.parametrize(
    "words",
    [("{}",), ("ls", "a", "{}"), ("get", "k", "-t", "{}"), ("import", "{}"), ("restore", "{}")],
)
def test_a_url_in_the_wrong_place_shows_no_password(cli, folder, words):
    url = "postgresql://tf:FAKE-1@127.0.0.1/state?password=FAKE-2"
    assert "FAKE" not in cli(*(word.format(url) for word in words), status=2).err
