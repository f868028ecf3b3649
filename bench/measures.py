"""One round of each measurement. Every one checks what it moved before it returns a figure."""

import os
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import duckdb
import requests

from brokers import Broker, Settings, as_broker, run_kafka, run_streamlake
from harness import GENERATOR, ROOT, Server, wait_until

LOAD = ROOT / "build/bench/load"
TOPIC = "sessions"
WARM_UP_RECORDS = 200_000
CONVERSION_SECONDS = 1800
PRODUCER = {
    "acks": "all",
    "enable.idempotence": "true",
    "compression.codec": "none",
    "batch.size": "1000000",
    "linger.ms": "10",
    "log_level": "3",  # a new Kafka makes its first producer retry, with a warning
}
CONSUMER = {
    "auto.offset.reset": "error",
    "fetch.queue.backoff.ms": "1",  # the default of 1 s would be most of what is measured
    "fetch.wait.max.ms": "10",
}


@dataclass(frozen=True)
class Plan:
    scratch: Path
    sample: Path
    sample_records: int
    stream_records: int
    partitions: int
    cold: bool
    server: Settings
    kafka: Settings
    producer: Settings
    consumer: Settings


class Tally(NamedTuple):
    records: int
    bytes: int
    checksum: int


@dataclass(frozen=True)
class Cost:
    """`bytes` counts the records' values, before any compression."""

    bytes: int
    seconds: float
    cpu_seconds: float

    @property
    def rate(self) -> float:
        return self.bytes / self.seconds

    @property
    def cpu_per_byte(self) -> float:
        """A tiny run can take less than the one tick that /proc counts in."""
        return max(self.cpu_seconds, 1 / os.sysconf("SC_CLK_TCK")) / self.bytes

    @property
    def core_rate(self) -> float:
        return 1 / self.cpu_per_byte


Costs = dict[str, Cost]


class Stopwatch:
    def __init__(self, cpu_seconds: Callable[[], float]) -> None:
        self.cpu_seconds = cpu_seconds
        self.start, self.cpu_start = time.monotonic(), cpu_seconds()

    def read(self, size: int) -> Cost:
        return Cost(size, time.monotonic() - self.start, self.cpu_seconds() - self.cpu_start)


def expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise SystemExit(f"{what}: expected {expected}, found {found}")


def records_in(size: float) -> int:
    """Enough records to make up that many bytes."""
    probe = 10_000
    mean = len(subprocess.check_output([GENERATOR, str(probe)])) / probe - 1
    return int(size * 1.002 / mean) + 1


def write_sample(plan: Plan) -> None:
    with plan.sample.open("wb") as file:
        subprocess.run([GENERATOR, str(plan.sample_records)], stdout=file, check=True)
        os.fsync(file.fileno())


def run_load(
    plan: Plan, broker: Broker, action: str, topic: str, records: int, then_sync: bool = False
) -> tuple[Tally, Cost]:
    settings = plan.producer if action == "produce" else plan.consumer
    settings = settings | {"bootstrap.servers": broker.address, "enable.metrics.push": "false"}
    command = [LOAD, action, topic, str(plan.partitions), str(records), plan.sample]
    command += [f"{name}={value}" for name, value in settings.items()]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0) as client:
        assert client.stdin and client.stdout
        expect("the load client's start", client.stdout.readline(), b"ready\n")
        stopwatch = Stopwatch(broker.cpu_seconds)
        client.stdin.write(b"\n")
        result = client.stdout.readline().split()
        if not result:
            raise SystemExit(f"the load client failed to {action}")
        tally = Tally(*map(int, result))
        if then_sync:
            broker.sync()
        cost = stopwatch.read(tally.bytes)
    expect(f"records to {action}", tally.records, records)
    return tally, cost


def consume(plan: Plan, broker: Broker, topic: str, sent: Tally) -> Cost:
    if plan.cold:
        broker.sync(evict=True)
    received, cost = run_load(plan, broker, "consume", topic, sent.records)
    expect("what was consumed", received, sent)
    return cost


def warm_up(plan: Plan, broker: Broker) -> None:
    """Small requests come first, as a JVM compiles only what it has called many thousand times."""
    small = replace(
        plan,
        producer=plan.producer | {"batch.size": "16384"},
        consumer=plan.consumer | {"max.partition.fetch.bytes": "16384"},
    )
    for topic, sizes in (("warm-small", small), ("warm-large", plan)):
        broker.create_topic(topic, plan.partitions, {})
        records = min(plan.stream_records, WARM_UP_RECORDS)
        consume(sizes, broker, topic, run_load(sizes, broker, "produce", topic, records)[0])
    os.sync()


def stream(plan: Plan, broker: Broker, name: str, consumes: bool) -> Costs:
    warm_up(plan, broker)
    broker.create_topic(TOPIC, plan.partitions, {})
    sent, cost = run_load(plan, broker, "produce", TOPIC, plan.stream_records, name == "Kafka")
    costs = {f"produce, {name}": cost}
    if consumes:
        costs[f"consume, {name}"] = consume(plan, broker, TOPIC, sent)
    return costs


def stream_kafka(plan: Plan, consumes: bool) -> Costs:
    with run_kafka(plan.scratch / "kafka", plan.kafka) as broker:
        return stream(plan, broker, "Kafka", consumes)


def stream_streamlake(plan: Plan, consumes: bool) -> Costs:
    with run_streamlake(plan.scratch / "streamlake", plan.server) as server:
        return stream(plan, as_broker(server), "StreamLake", consumes)


def alter(server: Server, settings: Settings) -> None:
    server.admin("PATCH", f"topics/{TOPIC}", {"settings": settings})


def convert_all(server: Server, records: int) -> None:
    """Returns once the table holds every record, and its Iceberg metadata is written."""

    def has_no_lag() -> bool:
        return not any(topic["lag"] for topic in server.admin("GET", "topics")["topics"])

    alter(server, {"table.enable": "true", "table.freshness.ms": "0"})
    wait_until(has_no_lag, "the conversion", CONVERSION_SECONDS)
    table = f"{server.url}/v1/namespaces/default/tables/{TOPIC}"
    requests.get(table, timeout=60).raise_for_status()
    expect("rows in the table", server.describe(TOPIC)["table_rows"], records)


def stream_to_table(plan: Plan) -> Costs:
    with run_streamlake(plan.scratch / "streamlake", plan.server) as server:
        broker = as_broker(server)
        warm_up(plan, broker)
        broker.create_topic(TOPIC, plan.partitions, {"table.enable": "true"})
        sent, cost = run_load(plan, broker, "produce", TOPIC, plan.stream_records)
        stopwatch = Stopwatch(broker.cpu_seconds)
        convert_all(server, sent.records)
        rest = stopwatch.read(0)
    whole = Cost(sent.bytes, cost.seconds + rest.seconds, cost.cpu_seconds + rest.cpu_seconds)
    return {"produce, table on": cost, "produce, table on, until converted": whole}


def convert_streamlake(plan: Plan, replays: bool) -> Costs:
    with run_streamlake(plan.scratch / "streamlake", plan.server) as server:
        broker = as_broker(server)
        broker.create_topic(TOPIC, plan.partitions, {})
        sent, _ = run_load(plan, broker, "produce", TOPIC, plan.sample_records)
        stopwatch = Stopwatch(broker.cpu_seconds)
        convert_all(server, sent.records)
        costs = {"convert, StreamLake": stopwatch.read(sent.bytes)}
        if replays:
            alter(server, {"table.buffer.ms": "0"})
            server.await_only_parquet(TOPIC)
            server.restart()
            expect("bytes left in the log", server.describe(TOPIC)["log_bytes"], 0)
            costs["replay, StreamLake"] = consume(plan, as_broker(server), TOPIC, sent)
        return costs


def convert_duckdb(plan: Plan) -> Costs:
    output = plan.scratch / "duckdb.parquet"
    config = {"threads": "1", "autoinstall_known_extensions": "false"}
    with duckdb.connect(config=config | {"temp_directory": str(plan.scratch)}) as database:
        source, target = (str(path).replace("'", "''") for path in (plan.sample, output))
        statement = f"COPY (FROM read_json('{source}')) TO '{target}' (COMPRESSION zstd)"
        stopwatch = Stopwatch(time.process_time)
        rows = database.execute(statement).fetchall()
        cost = stopwatch.read(plan.sample.stat().st_size - plan.sample_records)
    expect("rows that DuckDB wrote", rows, [(plan.sample_records,)])
    output.unlink()
    return {"convert, DuckDB": cost}
