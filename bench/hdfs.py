"""Starts HDFS on loopback with an empty folder: a NameNode and one DataNode."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from brokers import Settings, empty_folder
from harness import ROOT
from interop.program import daemon

JARS = ROOT / "build/jars/hdfs"
SERVERS = "org.apache.hadoop.hdfs.server"
LOGGING = """\
log4j.rootLogger=INFO,out
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.layout=org.apache.log4j.SimpleLayout
"""


def hdfs_version() -> str:
    return str(next(JARS.glob("hadoop-common-*.jar")).stem.removeprefix("hadoop-common-"))


def write_settings(folder: Path, address: str) -> None:
    """Addresses and folders. The rest are Hadoop's defaults."""
    listeners = ["namenode.http-address", "datanode.address"]
    listeners += ["datanode.http.address", "datanode.ipc.address"]
    settings: Settings = {f"dfs.{name}": "127.0.0.1:0" for name in listeners} | {
        "fs.defaultFS": f"hdfs://{address}",
        "hadoop.tmp.dir": "${java.io.tmpdir}",
        "dfs.datanode.hostname": "127.0.0.1",
    }
    properties = "".join(
        f"<property><name>{name}</name><value>{value}</value></property>\n"
        for name, value in settings.items()
    )
    (folder / "hdfs-site.xml").write_text(f"<configuration>\n{properties}</configuration>\n")
    (folder / "log4j.properties").write_text(LOGGING)


def blocks_in(folder: Path) -> Path:
    """Where the DataNode keeps blocks and their checksums."""
    return folder / "dfs/data"


@contextmanager
def run_hdfs(folder: Path) -> Iterator[str]:
    """Gives its URL."""
    java = [f"{os.environ['JAVA_HOME']}/bin/java", "-Xmx1G", f"-Djava.io.tmpdir={folder}"]
    java += ["--add-opens=java.base/java.lang=ALL-UNNAMED", "-cp", f"{folder}:{JARS}/*"]
    name_node, log = [*java, f"{SERVERS}.namenode.NameNode"], folder / "namenode.log"
    with empty_folder(folder):
        for pages in ("hdfs", "datanode", "static"):  # the jars lack them, and they may be empty
            (folder / "webapps" / pages).mkdir(parents=True)
        write_settings(folder, "127.0.0.1:0")
        formatted = subprocess.run([*name_node, "-format"], capture_output=True, text=True)
        if formatted.returncode != 0:
            raise SystemExit(f"HDFS cannot format its folder:\n{formatted.stdout[-4000:]}")
        with daemon(name_node, log) as wait:
            listening = re.compile(r"NameNode RPC up at: \S*:(\d+)")
            port = wait(lambda: listening.search(log.read_text()), "the NameNode")[1]
            write_settings(folder, f"127.0.0.1:{port}")
            with daemon([*java, f"{SERVERS}.datanode.DataNode"], folder / "datanode.log") as wait:
                wait(lambda: "Processing first storage report" in log.read_text(), "the DataNode")
                yield f"hdfs://127.0.0.1:{port}"
