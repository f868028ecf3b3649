"""Runs a Java program of this folder that answers each line of JSON with another."""

import json
import os
import select
import subprocess
from pathlib import Path

from harness import ROOT

PATIENCE_SECONDS = 300


class JavaError(Exception):
    pass


class JavaProgram:
    def __init__(self, source, jars, folder, argument, flags=(), environment=None):
        self.log = folder / "java.log"
        command = [
            f"{os.environ['JAVA_HOME']}/bin/java",
            *flags,
            "-XX:TieredStopAtLevel=1",  # these runs are too short to repay more compiling
            "-XX:+UseSerialGC",
            "-Dfile.encoding=UTF-8",
            f"-Djava.io.tmpdir={folder}",
            "-cp",
            ROOT / "build/jars" / jars / "*",
            Path(__file__).with_name(source),
            argument,
        ]
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=folder,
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
        if not select.select([self.process.stdout], [], [], PATIENCE_SECONDS)[0]:
            self.process.kill()  # a late answer would be taken for the next request's
        line = self.process.stdout.readline()
        assert line, f"no answer to {request}:\n{self.log.read_text()[-4000:]}"
        answer = json.loads(line)
        if "error" in answer:
            raise JavaError(answer["error"])
        return answer["result"]
