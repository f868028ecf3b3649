"""A real PostgreSQL on loopback.

`python postgres.py PROGRAM` runs a program with one, whose URL is in POSTGRES_UNDER_TEST.
"""

import contextlib
import ctypes
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

USER, PASSWORD = "lake", "test-password"
PROGRAMS = Path(sys.executable).parent
LIBC = ctypes.CDLL(None)


def end_with_parent():
    """For `preexec_fn`, so that a run that is killed leaves no server behind."""
    set_parent_death_signal = 1
    LIBC.prctl(set_parent_death_signal, int(signal.SIGQUIT))


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for held in sockets:
            held.bind(("127.0.0.1", 0))
        return [held.getsockname()[1] for held in sockets]


class Postgres:
    """Keeps its files in a temporary folder of its own, unless it is given one."""

    def __init__(self, folder=None):
        self.temporary = folder is None
        self.folder = Path(folder or tempfile.mkdtemp(prefix="streamlake-postgres-")).resolve()
        self.folder.mkdir(exist_ok=True)
        (self.port,) = free_ports(1)
        self.process = None
        self.options = {
            "cwd": self.folder,
            "start_new_session": True,
            "preexec_fn": end_with_parent,
        }
        if os.geteuid() == 0:  # as which PostgreSQL does not run
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self.options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def __enter__(self):
        if not (self.folder / "data").exists():
            (self.folder / "password").write_text(PASSWORD)
            flags = ["-D", "data", "-U", USER, "--pwfile=password", "--auth=scram-sha-256"]
            command = [PROGRAMS / "initdb", *flags, "--no-locale", "--no-sync"]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self.options)
        return self.start()

    def __exit__(self, *_):
        self.crash()
        if self.temporary:
            shutil.rmtree(self.folder)

    def url(self, database="postgres", port=None):
        address = f"127.0.0.1:{port or self.port}"
        return f"postgresql://{USER}:{PASSWORD}@{address}/{database}?sslmode=disable"

    def start(self):
        flags = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-N", "200"]
        log = self.folder / "postgres.log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                [PROGRAMS / "postgres", *flags], stdout=output, stderr=output, **self.options
            )
        while subprocess.run([PROGRAMS / "pg_isready", "-q", "-d", self.url()]).returncode:
            assert self.process.poll() is None, log.read_text()
            time.sleep(0.05)
        return self

    def crash(self):
        """Ends it at once, so that the next start has to recover."""
        if self.process is not None:
            process, self.process = self.process, None
            process.send_signal(signal.SIGQUIT)
            process.wait()

    def sql(self, statement, database="postgres"):
        """The rows, as lists of text."""
        command = [PROGRAMS / "psql", "-XqAt", "-d", self.url(database), "-c", statement]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        return [line.split("|") for line in output.splitlines()]

    def copy(self, database, new_database):
        """As it is at one moment, while it is in use."""
        dump = subprocess.check_output([PROGRAMS / "pg_dump", "-d", self.url(database)], text=True)
        self.sql(f"CREATE DATABASE {new_database}")
        command = [PROGRAMS / "psql", "-Xq", "-d", self.url(new_database)]
        subprocess.run(command, input=dump, check=True, stdout=subprocess.DEVNULL, text=True)


if __name__ == "__main__":
    with Postgres() as postgres:
        environment = os.environ | {"POSTGRES_UNDER_TEST": postgres.url()}
        sys.exit(subprocess.run(sys.argv[1:], env=environment).returncode)
