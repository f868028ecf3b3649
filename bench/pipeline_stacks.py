"""Runs the pipeline on each stack. A run gives figures only once its answers have been checked."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import measures
from brokers import Broker, Settings, as_broker, run_kafka, run_streamlake
from harness import ROOT, Server, wait_until
from hdfs import blocks_in, run_hdfs
from interop.program import Program
from measures import TOPIC, Plan, Tally, expect
from pipeline_sample import Answers

REPLICAS = 3
DISKS = 6
SETTLE_SECONDS = 600
# The jobs between collecting and the query.
APART = ["normalise", "label"]
COMBINED = ["normalise and label"]


@dataclass
class Result:
    records: int
    json_bytes: int = 0
    stream_seconds: dict[str, float] = field(default_factory=dict)
    batch_seconds: dict[str, float] = field(default_factory=dict)
    # On disk with the redundancy, by what holds them.
    bytes_after: dict[str, int] = field(default_factory=dict)
    bytes_expired: dict[str, int] = field(default_factory=dict)


Job = Callable[[str], list[str]]
Run = Callable[[int, Answers], Result]


class Spark(Program):  # type: ignore[misc]
    patience_seconds = 3600

    def __init__(self, plan: Plan) -> None:
        jars = ":".join(f"{ROOT}/build/jars/{name}/*" for name in ("spark", "spark-kafka"))
        java = [f"{os.environ['JAVA_HOME']}/bin/java", f"@{ROOT}/tools/jvm/spark.flags"]
        java += ["-XX:+UseParallelGC", "-Xms3g", "-Xmx3g", f"-Djava.io.tmpdir={plan.scratch}"]
        command = [*java, "-cp", jars, Path(__file__).with_name("Pipeline.java"), plan.scratch]
        super().__init__(command, plan.scratch / "spark.log", {"SPARK_LOCAL_IP": "127.0.0.1"})

    def jobs(self, settings: Settings, **request: str) -> Job:
        return lambda job: list(self.ask({"job": job, "settings": settings} | request))


def bytes_in(folders: Iterable[Path]) -> int:
    """What the file system has given to their files."""
    total = 0
    for file in (file for folder in folders for file in folder.rglob("*")):
        with suppress(FileNotFoundError):  # the server is running
            total += file.stat().st_blocks * 512 if file.is_file() else 0
    return total


def with_codec(plan: Plan, codec: str) -> Plan:
    return replace(plan, producer=plan.producer | {"compression.codec": codec})


def stream(plan: Plan, broker: Broker, topic: str, result: Result, then_sync: bool) -> Tally:
    broker.create_topic(topic, plan.partitions, {})
    sent, cost = measures.run_load(plan, broker, "produce", topic, result.records, then_sync)
    result.json_bytes = sent.bytes
    result.stream_seconds["produce"] = cost.seconds
    result.stream_seconds["consume"] = measures.consume(plan, broker, topic, sent).seconds
    return sent


def batch(
    collect: Callable[[], object], job: Job, steps: list[str], answers: Answers, result: Result
) -> None:
    stages: dict[str, Callable[[], object]] = {
        "collect": collect,
        **{step: partial(job, step) for step in steps},
        "query": lambda: expect("the daily active users", job("query"), answers.query),
    }
    for name, stage in stages.items():
        began = time.monotonic()
        stage()
        result.batch_seconds[name] = time.monotonic() - began
    expect("the checksums of the labelled rows", job("check"), answers.check)


@contextmanager
def baseline(plan: Plan, steps: list[str], zstd: bool) -> Iterator[Run]:
    """Its servers serve every size, so that the first run warms their JVMs too."""
    plan = with_codec(plan, "zstd") if zstd else plan
    settings = {"spark.sql.parquet.compression.codec": "zstd"} if zstd else {}
    folder = plan.scratch / "hdfs"
    with (
        Spark(plan) as spark,
        run_kafka(plan.scratch / "kafka", {}) as kafka,
        run_hdfs(folder) as url,
    ):

        def run(records: int, answers: Answers) -> Result:
            result, topic = Result(records), f"{TOPIC}{time.time_ns()}"
            earlier = bytes_in([blocks_in(folder)])
            stream(plan, kafka, topic, result, then_sync=True)
            job = spark.jobs(settings, place=f"{url}/{topic}", brokers=kafka.address, topic=topic)
            batch(partial(job, "collect"), job, steps, answers, result)
            os.sync()  # not timed, but the next run should not pay for it
            result.bytes_after = result.bytes_expired = {
                "Kafka": REPLICAS * bytes_in(kafka.folder.glob(f"{topic}-*")),
                "HDFS": REPLICAS * (bytes_in([blocks_in(folder)]) - earlier),
            }
            return result

        yield run


def expire(server: Server) -> None:
    """As a day would: the log's buffer and the old snapshots go, and the topic stays."""

    def snapshots() -> int:
        return len(server.admin("GET", f"tables/default/{TOPIC}/history")["snapshots"])

    measures.alter(server, {"table.buffer.ms": "0", "table.snapshot.retention.ms": "0"})
    server.await_only_parquet(TOPIC)
    wait_until(lambda: snapshots() == 1, "snapshots to expire", SETTLE_SECONDS)
    wait_until(lambda: has_only_current_files(server), "their files to go", SETTLE_SECONDS)
    for _ in range(2):  # the first seals the PLogs, whose dead bytes the second can then free
        server.cli("pool", "repair")


def has_only_current_files(server: Server) -> bool:
    pages = server.s3().get_paginator("list_objects_v2").paginate(Bucket="warehouse")
    stored = sum("/data/" in key for key in pages.search("Contents[].Key"))
    return bool(stored == len(server.admin("POST", f"tables/default/{TOPIC}/plan", {})["files"]))


def run_ours(plan: Plan, spark: Spark, steps: list[str], records: int, answers: Answers) -> Result:
    folder = plan.scratch / "streamlake"
    disks = [folder / f"disk-{number}" for number in range(DISKS)]
    pool = {"pool.hot.disks": ",".join(map(str, disks)), "pool.hot.redundancy": "ec:4+2"}
    with run_streamlake(folder, pool | plan.server) as server:

        def kept() -> dict[str, int]:
            return {"pool": bytes_in(disks), "data dir": bytes_in([server.data_dir])}

        result, broker, catalog = Result(records), as_broker(server), f"lake{time.time_ns()}"
        sent = stream(plan, broker, TOPIC, result, then_sync=False)
        settings = {
            f"spark.sql.catalog.{catalog}": "org.apache.iceberg.spark.SparkCatalog",
            f"spark.sql.catalog.{catalog}.type": "rest",
            f"spark.sql.catalog.{catalog}.uri": server.url,
            f"spark.sql.catalog.{catalog}.s3.endpoint": server.s3_url,
        }
        job = spark.jobs(settings, place=f"{catalog}.default.{TOPIC}")
        batch(partial(measures.convert_all, server, records), job, steps, answers, result)
        result.bytes_after = kept()
        expire(server)
        result.bytes_expired = kept()
        # What was counted must still give consumers every record as it was produced.
        result.stream_seconds["replay"] = measures.consume(plan, broker, TOPIC, sent).seconds
        return result


@contextmanager
def ours(plan: Plan, steps: list[str]) -> Iterator[Run]:
    """Each size gets a new server, so that all in its folders can be counted."""
    with Spark(plan) as spark:
        yield partial(run_ours, with_codec(plan, "zstd"), spark, steps)
