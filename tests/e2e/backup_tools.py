"""Running `backup` and `restore`, and stopping them at a chosen request."""

import contextlib
import json
import subprocess
import threading

import seaweed
from harness import BINARY, wait_until


def back_up(server, folder, *flags):
    return json.loads(server.cli("backup", folder, *flags, "--format", "json").stdout)


def restore(server, folder, *flags):
    return json.loads(server.cli("restore", folder, *flags, "--format", "json").stdout)


@contextlib.contextmanager
def held_at(server, words, ending, nth=1):
    """Starts a command, and holds its nth request whose path has that ending until the block ends.
    Gives the process, which the block may kill."""
    reached, released, seen = threading.Event(), threading.Event(), []

    def hold(_, path):
        seen.extend([path] if path.endswith(ending) else [])
        if len(seen) == nth and not reached.is_set():
            reached.set()
            released.wait()
            return "drop" if process.poll() is not None else None

    with seaweed.run_proxy(int(server.url.rpartition(":")[2])) as proxy:
        proxy.choose_fault = hold
        proxied = server.as_user(server.login)
        proxied.url = f"http://127.0.0.1:{proxy.server_port}"
        command = [BINARY, *words, *proxied.client_flags()]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            try:
                wait_until(lambda: reached.is_set() or process.poll() is not None, ending)
                assert reached.is_set()
                yield process
            finally:
                released.set()


def interrupt(server, words, ending, nth=1):
    with held_at(server, words, ending, nth) as process:
        process.kill()
        process.wait()
