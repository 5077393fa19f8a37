import json

import pytest

from tests.cli.support import W, files, on_terminal, pasted, row, seed
from tests.library.encryption.support import PLANTED, files_with
from tests.support import sql


@pytest.fixture
def plain(folder, clock, master_key):
    seed(folder, clock, {"customer": PLANTED})
    return folder


@pytest.fixture
def key(master_key):
    return "--master-key", master_key


@pytest.fixture
def encrypted(cli, plain, key):
    cli("encryption", "enable", *key)
    return plain


@pytest.fixture
def damaged(encrypted, acme, master_key, monkeypatch):
    """`retries` has the stored value of another key."""
    sql(acme, "UPDATE workflow_memory SET value = ? WHERE key = 'retries'", row(acme, "cursor")[0])
    monkeypatch.setenv("TF_MEMORY_MASTER_KEY", master_key)


def test_a_whole_life(cli, plain, tmp_path):
    first, second = (f"file:{tmp_path}/{name}.key" for name in "12")
    made = cli("encryption", "new-key", first)
    assert (tmp_path / "1.key").read_text().strip() not in made.out + made.err
    assert "exists already" in cli("encryption", "new-key", first, status=2).err
    assert cli("encryption", "new-key", second, "--json").objects == [{"source": second}]

    assert "Encrypted 4 rows" in cli("--master-key", first, "encryption", "enable").out
    assert not files_with(PLANTED, plain)
    [status] = cli("encryption", "status", "--json").objects
    assert (status["state"], status["tenants"][0]["plain"]) == ("encrypted", 0)

    cli("encryption", "rotate", second, "--master-key", first)
    assert "is not that of" in cli("encryption", "status", "--master-key", first, status=3).err
    assert cli("get", "customer", *W, "--master-key", second).out.strip() == PLANTED
    cli("encryption", "disable", "--master-key", second)
    assert cli("get", "customer", *W).out.strip() == PLANTED
    assert "not encrypted" in cli("encryption", "status").out


@pytest.mark.parametrize(
    "words",
    [
        *(["ls"], ["find", "x"], ["doctor"], ["export"], ["history"], ["metrics"], ["console"]),
        *(["get", "cursor", *W], ["set", "new", "1", *W], ["rm", "cursor", *W], ["undo"]),
        *(["backup", "saved"], ["copy", "other/"], ["record", "--once"], ["encryption", "disable"]),
    ],
    ids=" ".join,
)
def test_without_the_right_key_nothing_is_read_or_written(cli, encrypted, other_key, words):
    before = sql(encrypted / "acme.db", "SELECT * FROM workflow_memory")
    missing = cli(*words, status=3)
    assert "--master-key or TF_MEMORY_MASTER_KEY" in missing.err
    assert "is not that of" in cli(*words, "--master-key", other_key, status=3).err
    assert sql(encrypted / "acme.db", "SELECT * FROM workflow_memory") == before


def test_a_key_for_a_plain_store_is_refused(cli, plain, key, acme):
    assert "is not encrypted" in cli("set", "new", "1", *W, *key, status=3).err
    assert row(acme, "new") is None


@pytest.mark.parametrize("words", [["ls", "--master-key"], ["encryption", "enable"]])
def test_a_pasted_key_is_not_repeated(cli, plain, words):
    assert "a1a1" not in cli(*words, "a1" * 32, status=2).err


@pytest.mark.parametrize(
    "words",
    [["ls"], ["copy", "other/"], ["diff", "--with", "tenants"], ["restore", "saved"]],
    ids=" ".join,
)
def test_a_command_fetches_the_key_once(cli, encrypted, key, tmp_path, words):
    cli("backup", "saved", *key)
    cli(*words, "--master-key", "command:sh -c 'echo >> runs; echo $FAKE_KEY'")
    assert (tmp_path / "runs").read_text() == "\n"


def test_what_is_made_of_an_encrypted_store_is_encrypted(cli, encrypted, key, tmp_path):
    assert cli("backup", "saved", *key, "--json").objects[0]["encrypted"]
    cli("copy", "other/", *key)
    cli("record", "--once", *key)
    assert not files_with(PLANTED, tmp_path)
    cli("diff", "--with", "other", *key)
    assert PLANTED in cli("export", "-s", "other", *key).out


def test_a_copy_can_have_another_key(cli, encrypted, key, other_key):
    cli("copy", "other/", *key, "--encrypt-with", other_key)
    assert "for other" in cli("diff", "--with", "other", *key, status=3).err
    cli("diff", "--with", "other", *key, "--with-key", other_key)


def test_a_plain_store_is_no_target_for_an_encrypted_one(cli, encrypted, key, clock, tmp_path):
    seed(tmp_path / "other", clock, {"mine": "1"})
    before = files(tmp_path / "other")
    assert "is to be encrypted" in cli("copy", "other", *key, "--yes", status=3).err
    assert files(tmp_path / "other") == before
    cli("diff", "--with", "other", *key, status=1)


def test_a_plain_store_has_encrypted_backups_copies_and_recordings(cli, plain, key, tmp_path):
    for words in (["backup", "saved"], ["copy", "other/"], ["record", "--once"]):
        cli(*words, "--encrypt-with", key[1])
    assert {path.parent for path in files_with(PLANTED, tmp_path)} == {plain}
    cli("rm", "customer", *W)
    assert "--master-key" in cli("restore", "saved", status=3).err
    cli("restore", "saved", *key, "--yes")
    assert row(plain / "acme.db", "customer")[0] == PLANTED


def test_a_backup_from_before_a_rotation_is_restored_with_its_key(cli, encrypted, key, other_key):
    cli("backup", "saved", *key)
    cli("encryption", "rotate", other_key, *key)
    now = "--master-key", other_key
    cli("rm", "customer", *W, *now)
    assert "--backup-key" in cli("restore", "saved", *now, status=3).err
    cli("restore", "saved", *now, "--backup-key", key[1], "--yes")
    assert cli("get", "customer", *W, *now).out.strip() == PLANTED


def test_a_command_that_is_offered_has_the_key(cli, encrypted, key):
    done = cli("set", "customer", "other", *W, *key)
    cli(*pasted(done.out + done.err))
    assert cli("get", "customer", *W, *key).out.strip() == PLANTED


def test_the_demo_ignores_the_key_in_the_environment(cli, master_key, monkeypatch):
    monkeypatch.setenv("TF_MEMORY_MASTER_KEY", master_key)
    cli("demo", "sample")
    assert "not encrypted" in cli("encryption", "status", "-s", "sample").out


def test_disable_asks_on_a_terminal(encrypted, key):
    with on_terminal("encryption", "disable", *key) as terminal:
        terminal.wait_for("write every value in plain?")
        terminal.type("n\n")
        assert terminal.finish() == 2
    assert not files_with(PLANTED, encrypted)


def test_a_damaged_value_is_marked_and_stops_nothing_else(cli, damaged):
    assert cli("ls").out.count("cannot be decrypted") == 1
    marks = {each["key"]: each.get("damaged") for each in cli("ls", "--json").objects}
    assert marks == {"cursor": None, "customer": None, "lock:sync": None, "retries": True}
    assert "cannot be decrypted" in cli("find", "retries").out
    got = cli("get", "retries", *W, status=3)
    assert (got.out, "cannot be decrypted" in got.err) == ("", True)
    exported = cli("export", status=3)
    assert (exported.keys, "retries" in exported.err) == (["cursor", "customer", "lock:sync"], True)
    [finding] = cli("doctor", "--only", "damaged", "--json", status=1).objects
    assert "retries" in json.dumps(finding)

    cli("rm", "retries", *W)
    cli("export")


@pytest.mark.parametrize("command", ["cp", "mv"])
def test_a_damaged_value_replaces_no_good_one(cli, damaged, command):
    done = cli(command, "retries", *W, "--to-key", "customer", "--yes")
    assert "cannot be decrypted" in done.err
    assert cli("get", "customer", *W).out.strip() == PLANTED


def test_a_backup_and_its_restore_tell_of_a_damaged_value(cli, damaged, tmp_path):
    saved = cli("backup", tmp_path / "backup", "--json", status=3)
    assert (saved.objects[0]["damaged"], "retries" in saved.err) == (1, True)
    cli("set", "retries", "7", *W)
    assert "keeps its own value" in cli("restore", tmp_path / "backup", "--yes", status=3).err
    assert cli("get", "retries", *W).out.strip() == "7"


def test_status_tells_of_the_recording_of_a_plain_store(cli, plain, master_key):
    cli("record", "--once", "--encrypt-with", master_key)
    [status] = cli("encryption", "status", "--json").objects
    assert (status["state"], status["recordings"][0]["encrypted"]) == ("plain", True)


def test_a_hosts_lost_file_is_restored_with_the_backups_key(cli, encrypted, key, tmp_path):
    file = tmp_path / "new/medea.sqlite"
    cli("backup", tmp_path / "backup", *key)
    done = cli("restore", tmp_path / "backup", "-s", file, *key)
    assert "will hold its values in plain" in done.err
    assert files_with(PLANTED, file.parent)


def test_a_restore_says_if_it_decrypts(cli, encrypted, key, master_key, tmp_path):
    cli("backup", saved := tmp_path / "backup", *key)
    assert "in plain" in cli("restore", saved, "-s", tmp_path / "a", "--backup-key", master_key).err
    assert "in plain" not in cli("restore", saved, "-s", tmp_path / "b", *key).err


@pytest.mark.parametrize("command", [["backup", "to"], ["copy", "to"], ["record", "--once"]])
def test_the_wrong_option_for_a_plain_store_names_the_right_one(cli, plain, key, command):
    assert "--encrypt-with" in cli(*command, *key, status=3).err


def test_a_rotation_to_the_same_key_is_not_called_one(cli, encrypted, key, master_key):
    done = cli("encryption", "rotate", master_key, *key)
    assert "Nothing changed" in done.out
    assert "Rotated" not in done.out


def test_a_rotation_tells_what_still_names_the_old_key(cli, encrypted, key, other_key):
    assert "before its next start" in cli("encryption", "rotate", other_key, *key).err
