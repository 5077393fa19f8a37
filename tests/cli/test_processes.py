"""Pipes, signals, full disks and imports, in real processes."""

import os
import signal
import subprocess
import sys

import pytest

from tests.cli.support import NOW, W, add_many, command_line, row, started
from tests.support import output_of, python, require, sql


@pytest.mark.parametrize("words", [("ls",), ("export",)])
def test_a_closed_pipe_ends_quietly(acme, words):
    add_many(acme, 10_000)
    with started(*words) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_closed_pipe_does_not_make_a_refusal_a_success(cli, acme, tmp_path):
    add_many(acme, 3000)
    (tmp_path / "keys.jsonl").write_bytes(cli("export").data.replace(b'"true"', b'"false"'))
    with started("import", "keys.jsonl") as process:
        process.stdout.close()
        assert process.wait() == 2


@pytest.mark.parametrize(
    ("words", "said"),
    [(("export",), "incomplete"), (("incr", "retries", *W), "was made"), (("--help",), "space")],
)
def test_a_full_disk_is_an_error(folder, words, said):
    require(os.path.exists("/dev/full"), "/dev/full")
    with open("/dev/full", "wb") as full, started(*words, stdout=full) as process:
        [message] = process.stderr.read().decode().splitlines()
        assert process.wait() == 3
    assert "No space left" in message
    assert said in message


def test_closed_standard_output_is_an_error_before_any_change(acme):
    command = ["sh", "-c", '"$@" >&-', "sh", *command_line("incr", "retries", *W)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, row(acme, "retries")[0]) == (3, "7")
    assert "Standard output is closed" in done.stderr


def test_endless_input_is_refused(folder):
    with open("/dev/zero", "rb") as endless, started("set", "k", "-", *W, stdin=endless) as process:
        assert process.wait() == 2


def test_a_signal_that_does_not_wake_the_loop_still_ends_a_wait(acme):
    script = """
        import signal, threading
        from tf_memory_console.cli import main

        threading.Timer(2, signal.raise_signal, [signal.SIGINT]).start()  # to that thread alone
        main()
    """
    with python(script, "import", "-") as process:
        assert process.wait(12) == 130


@pytest.mark.parametrize("words", [("set", "k", "-", *W), ("import", "-")])
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_ends_a_wait_for_input(acme, words, stop):
    with python("from tf_memory_console.cli import main; main()", *words, text=False) as process:
        process.stdin.write(b"\n" * 500_000)  # more than a pipe holds, so it is being read
        process.stdin.flush()
        process.send_signal(stop)
        assert process.wait() == 130
        assert process.stderr.read() == b"Interrupted. Nothing was changed.\n"


def test_ctrl_c_in_bulk_work_says_how_far_it_got_and_undo_takes_that_back(cli, acme):
    script = """
        import asyncio, os, signal, sys
        from tf_memory.engine import batches
        from tf_memory_console.cli.program import run

        flush = batches.Batcher.flush
        async def interrupted(self):
            if self._batch:
                await flush(self)
                os.kill(os.getpid(), signal.SIGINT)
                await asyncio.sleep(1)
        batches.Batcher.flush = interrupted
        sys.exit(run(["rm", "--match", "alerted:*", "--yes"], lambda: int(sys.argv[1])))
    """
    add_many(acme, 1000)
    process = python(script, NOW)
    _, said = process.communicate()
    [(left,)] = sql(acme, "SELECT count(*) FROM workflow_memory WHERE key GLOB 'alerted:*'")
    assert process.returncode == 130
    assert said.startswith(f"Interrupted. It had dealt with {1000 - left} of 1,000.")
    cli("undo")
    assert len(cli("ls", "alerted:*", "--json").keys) == 1000


def test_a_bug_is_not_mistaken_for_a_missing_key(folder):
    script = """
        import tf_memory
        from tf_memory_console.cli import main

        tf_memory.Tenant.entry = None
        main()
    """
    process = python(script, "get", "retries", *W)
    [message] = process.communicate()[1].splitlines()
    assert process.returncode == 3
    assert "unexpected TypeError" in message


def test_json_and_get_are_utf8_in_any_locale(cli, folder):
    cli("set", "k", "日本", *W)
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    for words, expected in (("get k", "日本"), ("ls k --json", "日本"), ("ls k", r"\u65e5")):
        command = [sys.executable, "-m", "tf_memory_console", *words.split(), *W]
        assert expected.encode() in subprocess.check_output(command, env=env)


def test_a_locale_without_our_symbols_gets_ascii_for_them(cli, folder):
    cli("set", "api_token", "FAKE-0123456789", *W)
    env = os.environ | {"PYTHONIOENCODING": "iso-8859-1"}
    for words, expected in (("ls api_token", b"********"), ("set é 1", b"\xe9")):
        command = [sys.executable, "-m", "tf_memory_console", *words.split(), *W]
        assert expected in subprocess.check_output(command, env=env, stderr=subprocess.STDOUT)


def test_a_tenant_that_the_locale_cannot_name_is_refused(tmp_path):
    script = """
        from tf_memory_console.cli.program import run

        print(run(["set", "k", "1", "-t", "\\u6771", "-w", "w", "-s", "new/", "--create"]))
    """
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"}
    status, said = python(script, env=env, cwd=tmp_path).communicate()
    assert (status, "Use a UTF-8 locale" in said) == ("2\n", True)


def test_commands_load_only_what_they_need(folder):
    script = """
        import sys
        from tf_memory_console.cli.program import run

        assert run(["get", "retries", "-w", "sync"]) == 0
        assert not {"rich", "yaml", "tf_memory.masking", "tf_memory.transfer"} & {*sys.modules}
        assert run(["set", "retries", "8", "-w", "sync"]) == 0
        assert not {"rich", "tf_memory.doctor", "tf_memory.transfer"} & {*sys.modules}
        for words in ("--help", "ls", "tenants", "doctor", "history", "purge", "export", "incr n"):
            assert run(words.split()) in (0, 1)
        print(sorted(name for name in sys.modules if "textual" in name or ".tui" in name))
    """
    assert output_of(python(script)).endswith("[]\n")
