"""A planted value is nowhere at rest, at any step of an encrypted store's life."""

import base64
import tempfile
import uuid

import pytest

W = ("-t", "acme", "-w", "sync")


def spellings(text):
    """As it is, in hex, and in base64 at each alignment."""
    data = text.encode()
    return [data, data.hex().encode(), *(base64.b64encode(data[n:])[:-4] for n in range(3))]


def contents(folder):
    for path in folder.rglob("*"):
        try:
            yield path, path.read_bytes() if path.is_file() else b""
        except FileNotFoundError:  # a server's
            continue


def on_server(request, backend):
    if backend == "postgres":
        server = request.getfixturevalue("postgres_server")
        server.sql("CHECKPOINT")
        yield from contents(server.folder)
    elif backend == "s3":
        client = request.getfixturevalue("moto_server").client
        bucket = request.getfixturevalue("s3_location").split("/")[2]
        for each in client.list_objects_v2(Bucket=bucket)["Contents"]:
            found = client.get_object(Bucket=bucket, Key=each["Key"])
            yield each["Key"], f"{each['Key']} {found['Metadata']}".encode() + found["Body"].read()


@pytest.mark.parametrize("backend", ["sqlite", "postgres", "s3"])
def test_a_planted_value_is_nowhere(
    backend, cli, request, clock, tmp_path, monkeypatch, master_key, other_key
):
    planted, name = uuid.uuid4().hex, uuid.uuid4().hex
    monkeypatch.setenv("TF_MEMORY_STORE", request.getfixturevalue(f"{backend}_location"))
    for variable in ("HOME", "XDG_STATE_HOME", "TMPDIR", "SQLITE_TMPDIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("TF_MEMORY_MASTER_KEY", master_key)

    def places_with(text, *, server):
        places = [*contents(tmp_path), *(on_server(request, backend) if server else ())]
        return [where for where, data in places if any(form in data for form in spellings(text))]

    life = [
        ("set", name, f'{{"{planted}": 5, "who": "{planted}"}}', *W, "--create"),
        ("set", "sessions:1", planted, "-t", "acme"),
        ("record", "--once"),
        ("set", name, f'{{"{planted}": 1}}', *W, "--reason", planted),
        ("record", "--once"),
        ("undo", "-t", "acme"),
        ("backup", "saved"),
        ("copy", "copied/"),
        ("rm", name, *W),
        ("record", "--once"),
        ("restore", "saved", "--yes"),
        ("encryption", "rotate", other_key),
    ]
    for step in life:
        cli(*step)
        clock.advance(5)
        assert places_with(planted, server=False) == [], step
    assert places_with(planted, server=True) == []

    assert len(places_with(name, server=True)) >= 4  # names are visible: the search does see all
    assert planted in cli("get", name, *W, "--master-key", other_key).out
    assert planted in cli("history", name, *W, "--master-key", other_key, "--json").out
    for kept in ("saved", "copied/"):
        assert planted in cli("get", name, *W, "-s", kept).out
