"""Measures the pools: degraded reads, appends during a rebuild, and bytes on disk."""

import argparse
import json
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median, quantiles

import requests

import measures
import report
from brokers import Settings, as_broker, run_streamlake
from harness import ROOT, Server, wipe
from measures import TOPIC, Plan, expect

MEASURES = ["degraded", "rebuild", "space"]
PACED_RECORDS_A_SECOND = 2000
PACED_SECONDS = 6
SETTLE_SECONDS = 3  # a PLog of the log is sealed at one checkpoint, and freed at a later one


def disks_in(folder: Path, count: int) -> list[Path]:
    return [folder / f"disk-{number}" for number in range(count)]


@contextmanager
def run_pool(plan: Plan, count: int, redundancy: str) -> Iterator[tuple[Server, list[Path]]]:
    disks = disks_in(plan.scratch / "pool", count)
    settings = {"pool.hot.disks": ",".join(map(str, disks)), "pool.hot.redundancy": redundancy}
    with run_streamlake(plan.scratch / "pool", settings) as server:
        yield server, disks


def print_ratio(title: str, ratios: list[float], bar: float | None, at_most: bool = False) -> None:
    value = median(ratios)
    line = f"{title:<58}{value:6.2f}x"
    if len(ratios) > 1:
        line += f"  ({min(ratios):.2f} to {max(ratios):.2f})"
    if bar is not None:
        line += f"  {report.verdict(value, bar, at_most)}"
    print(line, flush=True)


def stock(plan: Plan, server: Server) -> measures.Tally:
    """The sample as a topic and as an object, erasure-coded."""
    broker = as_broker(server)
    broker.create_topic(TOPIC, plan.partitions, {})
    tally, _ = measures.run_load(plan, broker, "produce", TOPIC, plan.stream_records)
    server.s3().create_bucket(Bucket="bench")
    with plan.sample.open("rb") as file:
        server.s3().put_object(Bucket="bench", Key="sample", Body=file)
    server.cli("pool", "repair")
    return tally


def read_rates(plan: Plan, server: Server, produced: measures.Tally) -> dict[str, float]:
    broker = as_broker(server)
    broker.folder = plan.scratch / "pool"
    broker.sync(evict=True)
    tally, cost = measures.run_load(plan, broker, "consume", TOPIC, plan.stream_records)
    expect("the records consumed", tally, produced)
    began = time.monotonic()
    with requests.get(f"{server.s3_url}/bench/sample", stream=True, timeout=60) as reply:
        size = sum(map(len, reply.iter_content(1 << 20)))
    expect("the object's size", size, plan.sample.stat().st_size)
    return {"consume": cost.rate, "S3 GET": size / (time.monotonic() - began)}


def measure_degraded(
    plan: Plan, server: Server, disks: list[Path], produced: measures.Tally, rounds: int
) -> None:
    print("\nReads from ec:4+2 with two of six disks away, and an empty page cache")
    ratios: dict[str, list[float]] = {}
    for number in range(rounds):
        healthy = read_rates(plan, server, produced)
        away = [disks[2 * number % 6], disks[(2 * number + 1) % 6]]
        server.stop()
        for disk in away:
            disk.rename(disk.with_suffix(".away"))
        degraded = read_rates(plan, server.start(), produced)
        server.stop()
        for disk in away:
            disk.with_suffix(".away").rename(disk)
        server.start().cli("pool", "repair")
        for name, rate in healthy.items():
            print(f"{name:<10}{rate / 1e6:6.0f} MB/s healthy,{degraded[name] / 1e6:6.0f} degraded")
            ratios.setdefault(name, []).append(degraded[name] / rate)
    for name, values in ratios.items():
        print_ratio(f"{name}: degraded / healthy", values, 0.6)


def produce_p99_ms(plan: Plan, server: Server) -> float:
    """From when each record was due until it was acknowledged."""
    with plan.sample.open("rb") as file:
        value = file.readline()
    producer = server.producer(linger_ms=0, enable_idempotence=True, socket_nagle_disable=True)
    producer.produce("paced", value)
    producer.flush()
    delays: list[float] = []

    def note(due: float) -> Callable[[object, object], None]:
        def delivered(error: object, _: object) -> None:
            expect("a record's error", error, None)
            delays.append(time.monotonic() - due)

        return delivered

    began = time.monotonic()
    for number in range(PACED_RECORDS_A_SECOND * PACED_SECONDS):
        due = began + number / PACED_RECORDS_A_SECOND
        while producer.poll(0) or time.monotonic() < due:
            time.sleep(0.0001)
        producer.produce("paced", value, on_delivery=note(due))
    producer.flush()
    producer.close()
    return quantiles(delays, n=100)[98] * 1000


def rebuilt_bytes(server: Server) -> tuple[int, int]:
    job = server.admin("GET", "pool")["jobs"][0]
    return job["done_bytes"], job["pending_bytes"]


def measure_rebuild(plan: Plan, server: Server, disks: list[Path], rounds: int) -> None:
    print(f"\nProduce p99 at {PACED_RECORDS_A_SECOND} records a second, as one disk is rebuilt")
    server.create_topic("paced")
    ratios = []
    for number in range(rounds):
        normal = produce_p99_ms(plan, server)
        wipe(disks[number % 6])
        server.cli("pool", "replace-disk", disks[number % 6], "--no-wait")
        began = time.monotonic()
        during = produce_p99_ms(plan, server)
        done, pending = rebuilt_bytes(server)
        busy_rate = done / (time.monotonic() - began)
        if pending == 0:
            raise SystemExit("The rebuild ended before the measurement did. Raise --stream-mb.")
        began = time.monotonic()
        server.cli("pool", "repair")
        print(
            f"{normal:5.1f} ms normally,{during:5.1f} ms during it; it covers"
            f" {busy_rate / 1e6:.0f} MB/s of data beside the producer, and"
            f" {pending / (time.monotonic() - began) / 1e6:.0f} MB/s alone"
        )
        ratios.append(during / normal)
    print_ratio("produce p99: during a rebuild / normal", ratios, 2, at_most=True)


def bytes_on_disk(plan: Plan, logs: Path, redundancy: str, codec: str, table: bool) -> int:
    """What the file system gives to the pool's disks, less what the pool took while empty."""
    with run_pool(plan, 6, redundancy) as (server, disks):

        def taken() -> int:
            server.cli("pool", "repair")
            files = [file for disk in disks for file in disk.iterdir() if file.name != "ballast"]
            return sum(file.stat().st_blocks * 512 for file in files)

        settings: Settings = {"table.enable": json.dumps(table), "table.buffer.ms": "0"}
        server.create_topic(TOPIC, 1, settings)
        empty = taken()
        producer = server.producer(compression_codec=codec, linger_ms=100)
        records = 0
        with logs.open("rb") as file:
            for records, line in enumerate(file, 1):
                producer.produce(TOPIC, line.rstrip(b"\n"))
                if records % 20000 == 0:
                    producer.flush()
        producer.flush()
        producer.close()
        expect("the records stored", server.describe(TOPIC)["records"], records)
        if table:
            server.await_only_parquet(TOPIC)
        sizes = [taken()]
        while len(sizes) < 2 or sizes[-1] < sizes[-2]:
            time.sleep(SETTLE_SECONDS)
            sizes.append(taken())
        return sizes[-1] - empty


def measure_space(plan: Plan, logs: Path, bar: float | None) -> None:
    print(f"\nBytes on disk for {logs.name}, {logs.stat().st_size / 1e6:.1f} MB of JSON")
    table = bytes_on_disk(plan, logs, "ec:4+2", "none", True)
    for codec, title in {"none": "uncompressed", "zstd": "zstd"}.items():
        replicas = bytes_on_disk(plan, logs, "replica:3", codec, False)
        coded = bytes_on_disk(plan, logs, "ec:4+2", codec, False)
        print(
            f"{title} batches: replica:3 {replicas / 1e6:.2f} MB, ec:4+2 {coded / 1e6:.2f} MB,"
            f" ec:4+2 with the table {table / 1e6:.2f} MB"
        )
        print_ratio(f"{title}: replica:3 / ec:4+2", [replicas / coded], None)
        print_ratio(
            f"{title}: replica:3 / ec:4+2 with the table",
            [replicas / table],
            bar if codec == "none" else None,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=MEASURES, default=MEASURES, help="the measures to take")
    add("--rounds", type=int, default=3, help="medians are of this many (%(default)s)")
    add("--stream-mb", type=int, default=1000, help="to read and rebuild (%(default)s)")
    add("--sample-mb", type=int, default=300, help="as an object, and for space (%(default)s)")
    add("--logs", type=Path, nargs="*", default=[], help="JSON Lines files to measure space on too")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that servers and data go too
    with tempfile.TemporaryDirectory(prefix="bench-", dir=ROOT / "build") as scratch:
        plan = Plan(
            scratch=Path(scratch),
            sample=Path(scratch) / "sessions.ndjson",
            sample_records=measures.records_in(arguments.sample_mb * 1e6),
            stream_records=measures.records_in(arguments.stream_mb * 1e6),
            partitions=4,
            cold=True,
            server={},
            kafka={},
            producer=measures.PRODUCER,
            consumer=measures.CONSUMER,
        )
        print(report.describe_machine(plan.scratch))
        print("The six disks are folders of that one device, so they share its bandwidth.")
        measures.write_sample(plan)
        if {"degraded", "rebuild"} & set(arguments.only):
            with run_pool(plan, 6, "ec:4+2") as (server, disks):
                produced = stock(plan, server)
                if "degraded" in arguments.only:
                    measure_degraded(plan, server, disks, produced, arguments.rounds)
                if "rebuild" in arguments.only:
                    measure_rebuild(plan, server, disks, arguments.rounds)
        if "space" in arguments.only:
            measure_space(plan, plan.sample, 10)
            for logs in arguments.logs:
                measure_space(plan, logs, None)


if __name__ == "__main__":
    main()
