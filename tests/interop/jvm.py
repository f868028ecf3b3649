"""Runs Java with the jars that `make` has fetched."""

import os
from pathlib import Path

from harness import ROOT
from program import Program, ProgramError

# These runs are too short to repay more compiling.
FRUGAL_FLAGS = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xms64m"]
SPARK_FLAGS = [f"@{ROOT}/tools/jvm/spark.flags"]


class JavaError(ProgramError):
    pass


def java_command(jars, folder, flags=()):
    """All before the main class. `jars` names folders of build/jars, separated by spaces."""
    return [
        f"{os.environ['JAVA_HOME']}/bin/java",
        *flags,
        *FRUGAL_FLAGS,
        "-Dfile.encoding=UTF-8",
        f"-Djava.io.tmpdir={folder}",
        "-cp",
        ":".join(f"{ROOT}/build/jars/{name}/*" for name in jars.split()),
    ]


class JavaProgram(Program):
    """One of this folder's Java files."""

    Error = JavaError

    def __init__(self, source, jars, folder, argument, flags=(), environment=None):
        command = [*java_command(jars, folder, flags), Path(__file__).with_name(source), argument]
        super().__init__(command, folder / "java.log", environment)
