"""A program in a pseudo-terminal, timed by what it draws. Memory and CPU need Linux."""

import contextlib
import fcntl
import os
import pty
import re
import resource
import select
import struct
import subprocess
import sys
import termios
import time
from pathlib import Path

ESCAPE = "\x1b"
_CODES = re.compile(rb"\x1b\[[0-9;?<>=$ ]*[A-Za-z]")


class Terminal:
    def __init__(self, *arguments, open_files=None, env=None):
        self._ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 36, 120, 0, 0))

        def prepare():
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)  # so that Ctrl-C and a hang-up are signals
            if open_files:
                resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, open_files))

        self._drawn = b""
        self._since = time.perf_counter()
        self._process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
            env=os.environ
            | {"TERM": "xterm-256color", "COLUMNS": "120", "LINES": "36"}
            | (env or {}),
            preexec_fn=prepare,
            start_new_session=True,
        )
        os.close(theirs)
        self.pid = self._process.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        os.close(self._ours)

    def press(self, keys):
        self.watch(0.05)
        self._drawn, self._since = b"", time.perf_counter()
        os.write(self._ours, keys.encode(errors="surrogateescape"))
        return self

    def signal(self, number):
        self._process.send_signal(number)
        return self

    def hang_up(self):
        """Take the terminal away, as a dropped connection does, and give the exit status."""
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), self._ours)
        return self._process.wait()

    @property
    def drawn(self):
        """The bytes since the last key, without their control codes."""
        return _CODES.sub(b"", self._drawn)

    def until(self, text, timeout=300):
        """Milliseconds from the start, or the last key, to when this text is drawn."""
        while text.encode() not in self.drawn:
            if time.perf_counter() - self._since > timeout:
                raise TimeoutError(f"{text!r} was never drawn")
            self._read(0.1)
        return (time.perf_counter() - self._since) * 1000

    def watch(self, seconds):
        end = time.perf_counter() + seconds
        while (left := end - time.perf_counter()) > 0:
            self._read(left)

    def exit_status(self):
        with contextlib.suppress(OSError):  # the terminal closes with its program
            while self._process.poll() is None:
                self._read(0.1)
        return self._process.wait()

    def mib(self, field="VmHWM"):
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1024

    def cpu_percent(self, seconds):
        before = self._cpu_seconds()
        self.watch(seconds)
        return (self._cpu_seconds() - before) / seconds * 100

    def _cpu_seconds(self):
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def _read(self, timeout):
        if select.select([self._ours], [], [], timeout)[0]:
            self._drawn = self._drawn[-200_000:] + os.read(self._ours, 1 << 16)
