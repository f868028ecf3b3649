"""Records per CPU-second of conversion, beside Iceberg's Kafka Connect sink on the same JSON."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import measures
from brokers import JVM_FLAGS, Broker, Settings, as_broker, run_streamlake
from harness import ROOT, Server, wait_until
from measures import TOPIC, Cost, Plan, Stopwatch, expect, run_load
from report import describe_machine, judge

BAR = 5.0
SINK_TABLE = "sunk"
ZSTD_LEVEL = "1"  # as in src/format/parquet_writer.cc
PATIENCE_SECONDS = 600
DIFFERENCES = """\
How it is measured
- Both turn the same JSON records into the same typed columns, as Parquet with zstd at one level.
  The row counts and a hash of every value must agree.
- The sink is one task in a standalone worker, with Connect's JSON converter and no schemas in the
  records. Its first round warms the JVM, and its best later round counts. StreamLake's median does.
- The sink is charged only for its JVM, and not for the broker, catalog and S3 store that serve it.
- StreamLake is charged for its whole process. It also reads the log, rebuilds and compares each
  record, writes the columns that replay needs, syncs and commits."""


def write_properties(file: Path, settings: Settings) -> Path:
    file.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    return file


def worker_settings(server: Server, folder: Path) -> Settings:
    return {
        "bootstrap.servers": server.kafka,
        "listeners": "http://127.0.0.1:0",
        "rest.advertised.host.name": "127.0.0.1",
        "plugin.discovery": "service_load",
        "offset.flush.interval.ms": "2000",  # an idle task answers its coordinator only this often
        "offset.storage.file.filename": str(folder / "offsets"),
        "key.converter": "org.apache.kafka.connect.converters.ByteArrayConverter",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter.schemas.enable": "false",
        "consumer.enable.metrics.push": "false",
    }


def sink_settings(server: Server, commit_ms: int) -> Settings:
    return {
        "name": "sink",
        "connector.class": "org.apache.iceberg.connect.IcebergSinkConnector",
        "tasks.max": "1",
        "topics": "input",
        "iceberg.tables": f"default.{SINK_TABLE}",
        "iceberg.control.commit.interval-ms": str(commit_ms),
        "iceberg.control.commit.timeout-ms": str(commit_ms),
        "iceberg.kafka.bootstrap.servers": server.kafka,
        "iceberg.kafka.enable.metrics.push": "false",
        "iceberg.catalog.type": "rest",
        "iceberg.catalog.uri": server.url,
        "iceberg.catalog.io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
        "iceberg.catalog.client.region": "us-east-1",
        "iceberg.catalog.s3.endpoint": server.s3_url,
        "iceberg.catalog.s3.path-style-access": "true",
        "iceberg.catalog.s3.access-key-id": "any",
        "iceberg.catalog.s3.secret-access-key": "any",
    }


@contextmanager
def run_sink(server: Server, folder: Path, options: argparse.Namespace) -> Iterator[Broker]:
    """The worker, as something whose CPU time can be read."""
    command: list[str | Path] = [f"{os.environ['JAVA_HOME']}/bin/java", *JVM_FLAGS, "-Xmx2G"]
    command += [f"-Djava.io.tmpdir={folder}", "-cp", f"{options.jars}/*"]
    command += [
        "org.apache.kafka.connect.cli.ConnectStandalone",
        write_properties(folder / "worker.properties", worker_settings(server, folder)),
        write_properties(folder / "sink.properties", sink_settings(server, options.commit_ms)),
    ]
    with (
        (folder / "connect.log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as process,
    ):
        try:
            yield Broker("", process.pid, folder, process.kill, lambda: process.pid)
        finally:
            process.kill()


def await_rows(server: Server, worker: Broker, rows: int) -> None:
    def has_them() -> bool:
        time.sleep(0.2)
        log = (worker.folder / "connect.log").read_text()
        if " ERROR " in log:
            raise SystemExit(f"the sink failed:\n{log[log.index(' ERROR ') :][:4000]}")
        return bool(server.admin("GET", f"tables/default/{SINK_TABLE}")["rows"] >= rows)

    wait_until(has_them, f"{rows} rows from the sink", PATIENCE_SECONDS)


def make_tables(plan: Plan, server: Server) -> str:
    """Converts the sample, and gives the sink a table with its columns, whose names it returns."""
    broker = as_broker(server)
    broker.create_topic(TOPIC, plan.partitions, {})
    run_load(plan, broker, "produce", TOPIC, plan.sample_records)
    measures.convert_all(server, plan.sample_records)
    fields = server.admin("GET", f"tables/default/{TOPIC}")["schema"]["fields"]
    columns = ", ".join(f'"{field["name"]}"' for field in fields if field["name"][0] != "_")
    server.sql(
        f"CREATE TABLE {SINK_TABLE} TBLPROPERTIES ('write.parquet.compression-codec' = 'zstd',"
        f" 'write.parquet.compression-level' = '{ZSTD_LEVEL}')"
        f" AS SELECT {columns} FROM {TOPIC} LIMIT 0"
    )
    return columns


def measure_sink(plan: Plan, options: argparse.Namespace) -> list[Cost]:
    """The first round is the one that warms it."""
    costs = []
    with run_streamlake(plan.scratch / "sink", plan.server) as server:
        columns = make_tables(plan, server)
        broker = as_broker(server)
        broker.create_topic("input", plan.partitions, {})
        broker.create_topic("control-iceberg", 1, {})
        with run_sink(server, plan.scratch / "sink", options) as worker:
            for done in range(1, options.rounds + 2):
                stopwatch = Stopwatch(worker.cpu_seconds)
                sent, _ = run_load(plan, broker, "produce", "input", plan.sample_records)
                await_rows(server, worker, done * sent.records)
                costs.append(stopwatch.read(sent.bytes))
        tally = f"SELECT count(*) AS n, sum(hash({columns})::HUGEINT)::VARCHAR AS sum FROM"
        (ours,), (theirs,) = (server.sql(f"{tally} {table}") for table in (TOPIC, SINK_TABLE))
        expect("the sink's rows", theirs["n"], len(costs) * ours["n"])
        expect("the hash of the sink's values", int(theirs["sum"]), len(costs) * int(ours["sum"]))
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--records", type=int, default=200_000, help="in each round (%(default)s)")
    add("--rounds", type=int, default=3, help="after the sink's first (%(default)s)")
    add("--commit-ms", type=int, default=10_000, help="the sink's interval (%(default)s)")
    add("--jars", type=Path, default=ROOT / "build/jars/connect", help="the sink's (%(default)s)")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that servers and data go too
    with tempfile.TemporaryDirectory(prefix="bench-", dir=ROOT / "build") as name:
        scratch, records = Path(name), options.records
        plan = Plan(
            scratch=scratch,
            sample=scratch / "sample.ndjson",
            sample_records=records,
            stream_records=records,
            partitions=4,
            cold=False,
            server={},
            kafka={},
            producer=measures.PRODUCER,
            consumer=measures.CONSUMER,
        )
        version = next(options.jars.glob("iceberg-kafka-connect-[0-9]*.jar")).stem
        print(f"{describe_machine(scratch)}\nPeer: {version}. Records in a round: {records:,}.")
        measures.write_sample(plan)
        ours = [
            measures.convert_streamlake(plan, False)["convert, StreamLake"]
            for _ in range(options.rounds)
        ]
        warming, *theirs = measure_sink(plan, options)

    def rates(title: str, costs: list[Cost]) -> list[float]:
        found = [cost.core_rate * records / cost.bytes for cost in costs]
        print(f"{title:<30}{''.join(f'{rate:12,.0f}' for rate in found)}  records per CPU-second")
        return found

    rates("Kafka Connect sink, warming", [warming])
    best = max(rates("Kafka Connect sink", theirs))
    judge("records per CPU-second / the sink's", median(rates("StreamLake", ours)) / best, BAR)
    print(f"\n{DIFFERENCES}")


if __name__ == "__main__":
    main()
