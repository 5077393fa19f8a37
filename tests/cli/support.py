"""Stores to run commands on, and real processes and terminals to run them in."""

import asyncio
import contextlib
import fcntl
import os
import re
import select
import shlex
import struct
import subprocess
import sys
import termios

import tf_memory
from tests.support import sql
from tf_memory.testing import ManualClock

NOW = ManualClock().now
W = ("-w", "sync")
PATIENCE = 120

_AT_A_FIXED_TIME = f"""
import sys
from tf_memory_console.cli.program import run
sys.exit(run(sys.argv[1:], lambda: {NOW}))
"""


def seed(location, clock, values, *, tenant="acme", workflow="sync", ttl=None):
    """Write as a workflow would. With no workflow they are records."""

    async def write():
        async with tf_memory.open(location, clock=clock, durable=False) as store:
            handle = store.tenant(tenant)
            for key, value in values.items():
                if workflow is None:
                    await handle.storage.set(key, value)
                else:
                    await handle.workflow(workflow).set(key, value, ttl)

    asyncio.run(write())


def add_many(path, count, prefix="alerted:incident:"):
    sql(
        path,
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)"
        " INSERT INTO workflow_memory SELECT 'sync', ? || i, 'true', ?, NULL FROM n",
        count,
        prefix,
        NOW,
    )


def name_workflows(path, names):
    sql(path, "CREATE TABLE IF NOT EXISTS workflows (id TEXT PRIMARY KEY, name TEXT, enabled)")
    for id, name in names.items():
        sql(path, "INSERT INTO workflows VALUES (?, ?, 1)", id, name)


def row(path, key):
    """Value, updated_at and expires_at, or None."""
    found = sql(path, "SELECT value, updated_at, expires_at FROM workflow_memory WHERE key=?", key)
    return found[0] if found else None


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def pasted(text):
    """The words of the last command line in the text."""
    return shlex.split(re.findall(r"tf-memory (.*)", text)[-1])


def command_line(*words):
    return [sys.executable, "-c", _AT_A_FIXED_TIME, *map(str, words)]


@contextlib.contextmanager
def started(*words, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command_line(*words), **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


class Terminal:
    """A program on a pseudo-terminal of 80 columns."""

    def __init__(self, command, **options):
        self._ours, theirs = os.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 80, 0, 0))
        env = {n: v for n, v in os.environ.items() if n not in ("COLUMNS", "LINES")}
        env |= {"TERM": "xterm-256color", "PYTHONUTF8": "1"} | options.pop("env", {})
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs) | options
        self.process = subprocess.Popen(command, env=env, start_new_session=True, **streams)
        os.close(theirs)
        self.raw = b""

    @property
    def text(self):
        plain = re.sub(rb"\x1b\[[0-9;]*m|[^\n]*\r\x1b\[K", b"", self.raw)
        return plain.decode(errors="replace").replace("\r\n", "\n")

    def wait_for(self, text):
        while text.encode() not in self.raw:
            assert self._read(), self.text

    def type(self, text):
        os.write(self._ours, text.encode())

    def finish(self):
        while self._read():
            pass
        return self.process.wait(PATIENCE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()
        os.close(self._ours)

    def _read(self):
        assert select.select([self._ours], [], [], PATIENCE)[0], self.text
        try:
            data = os.read(self._ours, 65536)
        except OSError:  # how Linux says that the other end is closed
            return False
        self.raw += data
        return bool(data)


def on_terminal(*words, **options):
    return Terminal(command_line(*words), **options)
