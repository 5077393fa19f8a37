import json
import sys
import tempfile
from dataclasses import dataclass

import pytest

from tests.cli.support import seed
from tf_memory_console.cli.program import run


@dataclass
class Result:
    status: int
    data: bytes
    err: str

    @property
    def out(self):
        return self.data.decode()

    @property
    def objects(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def keys(self):
        return [each["key"] for each in self.objects]


@pytest.fixture
def cli(clock, capsysbinary, monkeypatch, tmp_path):
    """Run a command in this process, under the test's clock, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def call(*words, stdin=b"", status=0):
        with tempfile.TemporaryFile() as file, monkeypatch.context() as patch:
            file.write(stdin)
            file.seek(0)
            patch.setattr(sys, "stdin", file)
            code = run([str(word) for word in words], clock)
        out, err = capsysbinary.readouterr()
        result = Result(code, out, err.decode())
        assert status in (None, code), result
        return result

    return call


@pytest.fixture
def folder(tmp_path, clock, monkeypatch):
    """The store of TF_MEMORY_STORE: one tenant, `acme`, with the workflow `sync`."""
    path = tmp_path / "tenants"
    seed(path, clock, {"cursor": '{"page":1}', "lock:sync": "true", "retries": "7"})
    monkeypatch.setenv("TF_MEMORY_STORE", str(path))
    return path


@pytest.fixture
def acme(folder):
    return folder / "acme.db"


@pytest.fixture
def two_tenants(folder, clock):
    seed(folder, clock, {"lock:sync": "true"}, tenant="globex")
    return folder
