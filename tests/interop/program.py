"""Runs other programs beside a test, and ends them with it."""

import contextlib
import json
import os
import select
import subprocess

from harness import wait_until

PATIENCE_SECONDS = 300


class ProgramError(Exception):
    pass


class Program:
    """A program that answers each line of JSON with another, which has `result` or `error`."""

    Error = ProgramError
    patience_seconds = PATIENCE_SECONDS

    def __init__(self, command, log, environment=None):
        self.log = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                cwd=log.parent,
                env=os.environ | (environment or {}),
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def ask(self, request):
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        if not select.select([self.process.stdout], [], [], self.patience_seconds)[0]:
            self.process.kill()  # a late answer would be taken for the next request's
        line = self.process.stdout.readline()
        assert line, f"no answer to {request}:\n{self.log.read_text()[-4000:]}"
        answer = json.loads(line)
        if "error" in answer:
            raise self.Error(answer["error"])
        return answer["result"]


@contextlib.contextmanager
def daemon(command, log, environment=None):
    """Runs a program, and gives a wait_until that also fails if the program has ended."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=output, env=os.environ | (environment or {})
        )

    def wait(condition, what):
        def check():
            assert process.poll() is None, log.read_text()[-4000:]
            return condition()

        return wait_until(check, what, PATIENCE_SECONDS)

    try:
        yield wait
    finally:
        process.kill()
        process.wait()
