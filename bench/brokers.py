"""Starts each broker on loopback with an empty folder, and looks at it from outside."""

import os
import shutil
import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka.admin import AdminClient, NewTopic

from harness import ROOT, Server, wait_until

KAFKA_JARS = ROOT / "build/jars/kafka"
# Those of Kafka's own start scripts.
JVM_FLAGS = [
    "-Xms1G",
    "-Xmx1G",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
    "-XX:MaxInlineLevel=15",
]

Settings = dict[str, str]


@dataclass
class Broker:
    address: str
    pid: int
    folder: Path
    kill: Callable[[], None]
    start: Callable[[], int]  # again, on the same folder and port; gives the process id

    def create_topic(self, name: str, partitions: int, settings: Settings) -> None:
        admin = AdminClient({"bootstrap.servers": self.address, "enable.metrics.push": False})
        admin.create_topics([NewTopic(name, partitions, 1, config=settings)])[name].result(60)

        def has_leaders() -> bool:
            topic = admin.list_topics(timeout=60).topics.get(name)
            return (
                bool(topic) and sum(p.leader >= 0 for p in topic.partitions.values()) == partitions
            )

        wait_until(has_leaders, f"the leaders of {name}")

    def cpu_seconds(self) -> float:
        """User and system time of all its threads, ended ones too."""
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_memory_bytes(self) -> int:
        """The most that has been resident at once. The page cache is not part of it."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024

    def sync(self, evict: bool = False) -> None:
        """Syncs its files and folders. `evict` then drops them from the page cache."""
        for path in self.folder.rglob("*"):
            try:
                descriptor = os.open(path, os.O_RDONLY)
            except FileNotFoundError:
                continue
            os.fsync(descriptor)
            if evict:
                os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
            os.close(descriptor)


@contextmanager
def empty_folder(folder: Path) -> Iterator[Path]:
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder)
        os.sync()  # so that the next measurement does not pay for freeing the space


@contextmanager
def run_streamlake(folder: Path, settings: Settings) -> Iterator[Server]:
    with empty_folder(folder):
        server = Server(folder, settings)
        try:
            yield server.start()
        finally:
            server.stop()


def as_broker(server: Server) -> Broker:
    return Broker(
        server.kafka,
        server.process.pid,
        server.data_dir,
        server.kill,
        lambda: server.start().process.pid,
    )


def kafka_version() -> str:
    return str(next(KAFKA_JARS.glob("kafka-clients-*.jar")).stem.removeprefix("kafka-clients-"))


def kafka_settings(data: Path) -> Settings:
    """What a lone KRaft node needs. The rest are Kafka's defaults."""
    with socket.socket() as first, socket.socket() as second:
        first.bind(("127.0.0.1", 0))
        second.bind(("127.0.0.1", 0))
        broker, controller = (f"127.0.0.1:{held.getsockname()[1]}" for held in (first, second))
    return {
        "process.roles": "broker,controller",
        "node.id": "1",
        "listeners": f"PLAINTEXT://{broker},CONTROLLER://{controller}",
        "advertised.listeners": f"PLAINTEXT://{broker}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@{controller}",
        "offsets.topic.replication.factor": "1",
        "log.dirs": str(data),
    }


class KafkaProcess:
    def __init__(self, command: list[str], log: Path) -> None:
        self.command, self.log = command, log
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> int:
        with self.log.open("w") as output:
            process = self.process = subprocess.Popen(self.command, stdout=output, stderr=output)

        def has_started() -> bool:
            if process.poll() is not None:
                raise SystemExit(f"Kafka did not start:\n{self.log.read_text()[-4000:]}")
            return "Kafka Server started" in self.log.read_text()

        wait_until(has_started, "Kafka to start", 180)
        return process.pid

    def kill(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.wait()


@contextmanager
def run_kafka(folder: Path, changes: Settings, flags: list[str] = JVM_FLAGS) -> Iterator[Broker]:
    with empty_folder(folder):
        settings = kafka_settings(folder / "data") | changes
        file = folder / "kafka.properties"
        file.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        java = [f"{os.environ['JAVA_HOME']}/bin/java", *flags, "-cp", f"{KAFKA_JARS}/*"]
        storage = ["kafka.tools.StorageTool", "format", "-t", "StreamLakeBenchmark00A", "-c"]
        formatted = subprocess.run([*java, *storage, file], capture_output=True, text=True)
        if formatted.returncode != 0:
            raise SystemExit(f"Kafka cannot format its folder:\n{formatted.stderr}")
        kafka = KafkaProcess([*java, "kafka.Kafka", str(file)], folder / "kafka.log")
        address = settings["advertised.listeners"].removeprefix("PLAINTEXT://")
        try:
            yield Broker(address, kafka.start(), folder / "data", kafka.kill, kafka.start)
        finally:
            kafka.kill()  # its data is thrown away
