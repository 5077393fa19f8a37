import os
import signal
import socket

import pytest
from hypothesis import HealthCheck, settings

import tf_memory
from tests.support import LONG, copy_shared
from tf_memory.testing import ManualClock

pytest_plugins = ["tests.servers.postgres", "tests.servers.s3"]

_OUR_VARIABLES = ("NO_COLOR", "TF_MEMORY_STORE", "TF_MEMORY_MASTER_KEY")
BACKENDS = ["memory", "sqlite", "postgres", "s3"]

# A job started in the background ignores Ctrl-C, and so would the programs that tests send it to.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

# An AWS client that finds no keys asks the machine's metadata address, and one with no endpoint
# asks Amazon. For the whole run, in fixtures, threads and subprocesses too, both are a port of ours
# that nobody listens on, and the developer's own AWS files and proxies are out of reach.
_closed_port = socket.socket()
_closed_port.bind(("127.0.0.1", 0))
_nowhere = f"http://127.0.0.1:{_closed_port.getsockname()[1]}"
for _name in list(os.environ):
    if _name.upper().endswith("_PROXY") or _name.startswith(("AWS_", "LANGCHAIN_", "LANGSMITH_")):
        del os.environ[_name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_EC2_METADATA_SERVICE_ENDPOINT=_nowhere,
    AWS_METADATA_ENDPOINT=_nowhere,
    AWS_ENDPOINT_URL=_nowhere,
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    BOTO_CONFIG=os.devnull,
    LANGSMITH_TRACING="false",  # LangGraph would send traces to its makers
    LANGSMITH_ENDPOINT=_nowhere,
)
# Nor is the developer's keychain in reach, by any of keyring's backends.
os.environ.update(
    PYTHON_KEYRING_BACKEND="keyring.backends.fail.Keyring",
    DBUS_SESSION_BUS_ADDRESS=f"unix:path={os.devnull}",
)

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "long", settings.get_profile("quick"), derandomize=False, max_examples=3000
)
settings.load_profile("long" if LONG else "quick")


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path_factory):
    """No test may find the developer's own store, configuration, servers or colours."""
    for name in list(os.environ):
        if name.startswith(("PG", "TRIGGERFISH_")) or name in _OUR_VARIABLES:
            monkeypatch.delenv(name)
    monkeypatch.setenv("TRIGGERFISH_DATA_DIR", str(tmp_path_factory.getbasetemp() / "no-host"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.getbasetemp() / "no-config"))
    monkeypatch.setenv("TF_MEMORY_ACTOR", "tester")


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def master_key(monkeypatch, _own_environment):
    """The source of one. A change of an S3 store's encryption then waits only briefly."""
    monkeypatch.setenv("FAKE_KEY", "a1" * 32)
    monkeypatch.setattr("tf_memory.backends.s3.marker.TRUSTED_SECONDS", 0.2)
    return "env:FAKE_KEY"


@pytest.fixture
def other_key(monkeypatch):
    monkeypatch.setenv("OTHER_FAKE_KEY", "b2" * 32)
    return "env:OTHER_FAKE_KEY"


@pytest.fixture
def memory_location():
    return "memory://"


@pytest.fixture
def sqlite_location(tmp_path):
    return str(tmp_path / "tenants")


@pytest.fixture(params=BACKENDS)
def any_location(request, _own_environment):
    """A new, empty store on each backend in turn."""
    return request.getfixturevalue(f"{request.param}_location")


@pytest.fixture
async def store(sqlite_location, clock):
    """An empty folder of tenants."""
    async with tf_memory.open(sqlite_location, clock=clock, timeout=0.3) as store:
        yield store


@pytest.fixture
def sample_tenants(tmp_path):
    return copy_shared("samples/tenants", tmp_path / "sample-tenants")


@pytest.fixture
def sample_triggerfish(tmp_path):
    return copy_shared("samples/triggerfish.db", tmp_path / "triggerfish.db")


@pytest.fixture
def name_stores(tmp_path, monkeypatch, _own_environment):
    """Write the user's own file, and give its path."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    file = tmp_path / "config/tf-memory/config.toml"
    file.parent.mkdir(parents=True)

    def write(text):
        file.write_bytes(text.encode(errors="surrogateescape"))
        return file

    return write
