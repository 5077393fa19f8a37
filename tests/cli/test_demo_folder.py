"""`tf-memory demo DIR`: the sample store, to try the other commands on."""

import shutil

from tests.cli.support import files


def test_the_store_has_its_incident_and_its_past(cli):
    assert "tf-memory doctor -s" in cli("demo", "tenants/").out
    found = cli("doctor", "-s", "tenants", "--json", status=1).objects
    assert (found[0]["finding"], found[0]["key"]) == ("stuck-flag", "lock:sync")
    assert "went-backwards" in [each["finding"] for each in found]


def test_a_folder_in_use_is_left_alone(cli, folder):
    before = files(folder)
    assert "not an empty folder" in cli("demo", folder, status=2).err
    assert files(folder) == before


def test_the_recording_of_a_lost_store_is_left_alone(cli, folder):
    cli("record", "--once")
    shutil.rmtree(folder)
    assert "is there already" in cli("demo", folder, status=2).err
    assert not folder.exists()


def test_read_only_writes_nothing(cli, tmp_path):
    cli("demo", "tenants", "--read-only", status=2)
    assert not (tmp_path / "tenants").exists()
