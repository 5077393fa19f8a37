"""Ceph's S3 server on free loopback ports, with its data in memory.

It is slow to start, so the processes of a test run share one. Each holds a shared lock on the file
`users`; the keeper, which is this module run as a program, stops the daemons once none does.
"""

import contextlib
import fcntl
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

PROGRAMS = ("ceph", "ceph-mon", "ceph-osd", "radosgw", "radosgw-admin")

_START_SECONDS = 120


def installed():
    return all(map(shutil.which, PROGRAMS))


@contextlib.contextmanager
def shared(folder, key, secret):
    """Gives the endpoint."""
    folder.mkdir(exist_ok=True)
    keeper = None
    with open(folder / "users", "a") as users:
        with open(folder / "starting", "a") as starting:
            fcntl.flock(starting, fcntl.LOCK_EX)
            fcntl.flock(users, fcntl.LOCK_SH)
            if not (folder / "endpoint").exists():
                with open(folder / "log", "w") as log:
                    command = [sys.executable, "-P", __file__, folder, key, secret]
                    keeper = subprocess.Popen(
                        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log
                    )
                with keeper.stdout:
                    assert keeper.stdout.readline(), (folder / "log").read_text()[-4000:]
        yield (folder / "endpoint").read_text()
    if keeper is not None:
        with contextlib.suppress(subprocess.TimeoutExpired):  # another process is still using it
            keeper.wait(3)


def _keep(folder, key, secret):
    with open(folder / "users") as users, contextlib.ExitStack() as stack:
        # Not under the test run's folder: the path of a Unix socket must be short.
        data = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ceph-")))
        (folder / "endpoint").write_text(_start(data, key, secret, stack))
        stack.callback((folder / "endpoint").unlink)
        print("ready", flush=True)
        fcntl.flock(users, fcntl.LOCK_EX)


def _start(data, key, secret, stack):
    def run(*command):
        subprocess.run(command, check=True, stdout=sys.stderr, timeout=_START_SECONDS)

    def daemon(*command):
        process = stack.enter_context(subprocess.Popen([*command, "-f"], stdout=sys.stderr))
        stack.callback(process.kill)
        return process

    monitor_port, port = _free_ports(2)
    os.environ["CEPH_CONF"] = str(_configure(data, monitor_port, port))
    monitor = ("ceph-mon", "-i", "a", f"--public-addr=v2:127.0.0.1:{monitor_port}")
    run(*monitor, "--mkfs")
    daemon(*monitor)
    run("ceph", "osd", "create")
    run("ceph-osd", "-i", "0", "--mkfs")
    daemon("ceph-osd", "-i", "0")
    user = ("--uid=test", "--display-name=test", f"--access-key={key}", f"--secret={secret}")
    run("radosgw-admin", "user", "create", *user)
    gateway, deadline = daemon("radosgw"), time.monotonic() + _START_SECONDS
    while gateway.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return f"http://127.0.0.1:{port}"
        time.sleep(0.1)
    raise SystemExit("radosgw did not start")


def _configure(data, monitor_port, port):
    settings = {
        "fsid": uuid.uuid4(),
        "mon_host": f"v2:127.0.0.1:{monitor_port}",
        "public_addr": "127.0.0.1",
        "cluster_addr": "127.0.0.1",
        "ms_bind_msgr1": "false",
        "ms_mon_client_mode": "crc",
        **{f"auth_{who}_required": "none" for who in ("cluster", "service", "client")},
        "mon_data_avail_crit": 0,  # or it refuses to run on a nearly full disk
        "osd_objectstore": "memstore",
        "osd_crush_chooseleaf_type": 0,
        "osd_pool_default_size": 1,
        "osd_pool_default_pg_num": 4,
        "osd_pool_default_pgp_num": 4,
        "run_dir": data,
        "log_file": data / "$name.log",
        "mon_cluster_log_file": data / "cluster.log",
        "rgw_frontends": f"beast endpoint=127.0.0.1:{port} tcp_nodelay=1",
    }
    for role in ("mon", "osd", "rgw"):
        (data / role).mkdir()
        settings[f"{role}_data"] = data / role
    path = data / "ceph.conf"
    path.write_text("[global]\n" + "".join(f"{n} = {v}\n" for n, v in settings.items()))
    return path


def _free_ports(count):
    """Below the range from which other tests' connections get theirs while Ceph starts."""
    ports = []
    while len(ports) < count:
        port = 20_000 + uuid.uuid4().int % 10_000
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports += [] if port in ports else [port]
    return ports


if __name__ == "__main__":
    _keep(Path(sys.argv[1]), *sys.argv[2:])
