"""Measures elasticity, latency, restart and memory beside Apache Kafka: `make bench-scale`."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import measures
import plots
import report
import wire
from brokers import Broker, Settings, as_broker, run_kafka, run_streamlake
from harness import ROOT
from measures import Plan, expect, run_load
from report import judge
from run import is_standard, positive, setting

OURS, THEIRS = "StreamLake", "Kafka"
FEW_PARTITIONS = 16
SAMPLE_RECORDS = 100_000
RATES = [1_000, 5_000, 20_000, 50_000, 100_000, 150_000, 200_000, 300_000, 450_000]
SATURATED_MS = 500  # a median delay that only a growing queue explains
PATIENCE_SECONDS = 600
# With thousands of partitions, only a long wait and a large queue give batches of any size. And
# librdkafka looks through them all each time that it makes requests, which with idempotence is for
# every single one, so that only the client would be measured.
BULK_PRODUCER = {
    "linger.ms": "500",
    "queue.buffering.max.messages": "500000",
    "message.timeout.ms": "90000",
    "enable.idempotence": "false",
    "queue.buffering.backpressure.threshold": "1000",
}
PROMPT_CLIENT = {"linger.ms": "0", "fetch.wait.max.ms": "100", "socket.nagle.disable": "true"}
DIFFERENCES = """\
How the sides differ
- StreamLake syncs before each reply. For latency, so does Kafka (flush.messages=1). Elsewhere it
  replies from the page cache, and its throughput is timed with no sync at all.
- Throughput is that of a producer with no idempotence, which waits 500 ms to fill its batches.
- Memory is the process's peak resident size. Kafka has the 1 GiB heap of its start scripts, and its
  page cache is not counted.
- The client shares the cores with the broker, so it can be what saturates."""


@dataclass(frozen=True)
class Sizes:
    partitions: int
    records: int
    seconds: int


class Delays(NamedTuple):
    """In milliseconds."""

    median: float
    p99: float
    greatest: float


Curves = dict[str, dict[int, Delays]]  # by side and rate


def judge_memory(peaks: dict[str, int]) -> None:
    print(
        "Peak memory: " + ", ".join(f"{name} {size / 1e6:.0f} MB" for name, size in peaks.items())
    )
    if THEIRS in peaks:
        judge("resident memory / Kafka's", peaks[OURS] / peaks[THEIRS], 0.25, at_most=True)


@contextmanager
def run_broker(plan: Plan, name: str) -> Iterator[Broker]:
    if name == THEIRS:
        with run_kafka(plan.scratch / "kafka", plan.kafka) as broker:
            yield broker
    else:
        with run_streamlake(plan.scratch / "streamlake", plan.server) as server:
            yield as_broker(server)


def connect(broker: Broker) -> wire.Connection:
    """A bare connection, as a client's own timers would be much of what is measured."""
    connection = wire.Connection(SimpleNamespace(kafka=broker.address))
    connection.socket.settimeout(PATIENCE_SECONDS)
    return connection


def write_to_each(client: wire.Connection, topic: str, partitions: int) -> int:
    """Returns, once each partition has taken one record, how many they held before."""
    # Kafka would expire an old record at once, and pay for a new segment in each partition.
    records = wire.batch([b"first"], timestamp=int(time.time() * 1000))
    waiting, held = list(range(partitions)), 0
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        topics = wire.on_partitions(topic, *({"index": i, "records": records} for i in waiting))
        answer = client.call("produce", 9, acks=-1, timeout_ms=60_000, topics=topics)
        results = answer.topics[0].partitions
        held += sum(result.base_offset for result in results if not result.error)
        waiting = [result.index for result in results if result.error]
        if not waiting:
            return int(held)
        if time.monotonic() > deadline:
            raise SystemExit(f"{len(waiting)} partitions of {topic} never took a write")
        # So that asking again takes little from the broker that is being waited for.
        time.sleep(max(0.02, len(waiting) / 10_000))


def grow(broker: Broker, topic: str, partitions: int) -> float:
    broker.create_topic(topic, partitions // 10, {})
    with connect(broker) as client:
        write_to_each(client, topic, partitions // 10)
        began = time.monotonic()
        asked = [{"name": topic, "partitions": partitions, "assignments": None}]
        answer = client.call("create_partitions", 3, topics=asked, timeout_ms=60_000)
        expect("the error of CreatePartitions", answer.topics[0].error, 0)
        held = write_to_each(client, topic, partitions)
    expect("records from before the growth", held, partitions // 10)
    return time.monotonic() - began


def measure_partitions(plan: Plan, sizes: Sizes, names: list[str]) -> None:
    many = sizes.partitions
    print(
        f"\nFrom {many // 10} to {many} partitions, then throughput at {FEW_PARTITIONS} and {many}"
    )
    bulk = replace(plan, producer=plan.producer | BULK_PRODUCER)
    seconds, kept, peaks = {}, {}, {}
    for name in names:
        with run_broker(plan, name) as broker:
            broker.create_topic("few", FEW_PARTITIONS, {})
            run_load(bulk, broker, "produce", "few", min(sizes.records, measures.WARM_UP_RECORDS))
            few = run_load(bulk, broker, "produce", "few", sizes.records)[1]
            print(report.describe_cost(f"{name}, {FEW_PARTITIONS} partitions", [few]))
            os.sync()
            seconds[name] = grow(broker, "many", many)
            print(f"{name} grew in {seconds[name]:.2f} s", flush=True)
            wide = replace(bulk, partitions=many)
            try:
                cost = run_load(wide, broker, "produce", "many", sizes.records)[1]
            except SystemExit as failure:
                if name == OURS or failure.code != "the load client failed to produce":
                    raise
                print(f"{name} failed at {many} partitions; is `ulimit -Hn` well above that?")
                continue
            kept[name], peaks[name] = cost.rate / few.rate, broker.peak_memory_bytes()
        print(report.describe_cost(f"{name}, {many} partitions", [cost]), flush=True)
    judge("growth, until each partition has taken a write", seconds[OURS], 2, True, " s")
    if THEIRS in names:
        judge("growth: speed / Kafka's", seconds[THEIRS] / seconds[OURS], 5)
    judge(f"throughput at {many} partitions / at {FEW_PARTITIONS}", kept[OURS], 0.5)
    judge_memory(peaks)


def pace(plan: Plan, broker: Broker, topic: str, rate: int, seconds: int) -> Delays:
    settings = plan.producer | plan.consumer | PROMPT_CLIENT
    settings |= {"bootstrap.servers": broker.address, "enable.metrics.push": "false"}
    command = [measures.LOAD, f"pace={rate}", topic, str(plan.partitions), str(rate * seconds)]
    command += [plan.sample, *(f"{name}={value}" for name, value in settings.items())]
    output = subprocess.run(command, input=b"\n", stdout=subprocess.PIPE, check=True).stdout
    return Delays(*(int(micros) / 1000 for micros in output.splitlines()[-1].split()))


def climb(plan: Plan, broker: Broker, settings: Settings, seconds: int) -> dict[int, Delays]:
    """The delays at each rate, up to the first that saturates the broker."""
    delays = {}
    label = "-".join(settings.values())
    for step, rate in enumerate([RATES[2], *RATES]):  # the first only warms up
        topic = f"paced-{label}-{step}"
        broker.create_topic(topic, plan.partitions, settings)
        found = pace(plan, broker, topic, rate, seconds * (1 if step else 2))
        if step > 0:
            delays[rate] = found
            if found.median > SATURATED_MS:
                break
    return delays


def measure_latency(plan: Plan, sizes: Sizes, names: list[str]) -> Curves:
    print(f"\nFrom producer to consumer, in ms: p50 and p99 over {sizes.seconds} s at each rate")
    plan = replace(plan, partitions=4)
    sides = {
        OURS: {"cache on": {"cache.enable": "true"}, "cache off": {"cache.enable": "false"}},
        THEIRS: {THEIRS: {"flush.messages": "1"}},
    }
    curves, peaks = {}, {}
    for name in names:
        with run_broker(plan, name) as broker:
            for side, settings in sides[name].items():
                curves[side] = climb(plan, broker, settings, sizes.seconds)
            peaks[name] = broker.peak_memory_bytes()
    print(f"{'records/s':>10}" + "".join(f"{side:>22}" for side in curves))
    for rate in sorted(set().union(*curves.values())):
        cells = (curve.get(rate) for curve in curves.values())
        print(
            f"{rate:>10}"
            + "".join(f"{c.median:13.2f}{c.p99:9.2f}" if c else " " * 22 for c in cells)
        )
    for side in sides[OURS] if THEIRS in names else []:
        # A rate that Kafka keeps up with, and we never reached, counts as infinitely worse.
        worst = max(
            curves[side][rate].p99 / theirs.p99 if rate in curves[side] else float("inf")
            for rate, theirs in curves[THEIRS].items()
            if theirs.median <= SATURATED_MS or rate == RATES[0]
        )
        judge(f"p99 / Kafka's at our worst rate, {side}", worst, 1, at_most=True)
    judge_memory(peaks)
    return curves


def draw_latency(curves: Curves) -> None:
    series = {
        side if side == THEIRS else f"{OURS}, {side}": [
            (rate, it.p99) for rate, it in curve.items()
        ]
        for side, curve in curves.items()
    }
    title = "Latency from producer to consumer, until each side saturates"
    plots.lines("latency", title, "records a second", "p99, ms", series, log_x=True, log_y=True)


def measure_restart(plan: Plan, sizes: Sizes, names: list[str]) -> None:
    plan = replace(plan, partitions=sizes.partitions // 100 or 1)
    print(f"\nFrom a start after kill -9 until each of {plan.partitions} partitions takes a write")
    seconds, peaks = {}, {}
    for name in names:
        with run_broker(plan, name) as broker:
            broker.create_topic("t", plan.partitions, {})
            sent = run_load(plan, broker, "produce", "t", sizes.records)[0]
            measures.consume(plan, broker, "t", sent)
            peaks[name] = broker.peak_memory_bytes()
            # The kill comes right after writes, so that there is a log to recover.
            again = run_load(plan, broker, "produce", "t", sizes.records // 4)[0]
            broker.kill()
            began = time.monotonic()
            broker.pid = broker.start()
            with connect(broker) as client:
                held = write_to_each(client, "t", plan.partitions)
            seconds[name] = time.monotonic() - began
            expect("records after the restart", held, sent.records + again.records)
        print(f"{name:<12}{seconds[name]:8.2f} s", flush=True)
    if THEIRS in names:
        judge("restart: speed / Kafka's", seconds[THEIRS] / seconds[OURS], 5)
    judge_memory(peaks)


PARTS: dict[str, Callable[[Plan, Sizes, list[str]], Curves | None]] = {
    "partitions": measure_partitions,
    "latency": measure_latency,
    "restart": measure_restart,
}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to run")
    add(
        "--partitions", type=positive, default=10_000, help="to grow to, from a tenth (%(default)s)"
    )
    add("--stream-mb", type=positive, default=1500, help="of each throughput run (%(default)s)")
    add("--seconds", type=positive, default=3, help="at each rate (%(default)s)")
    add("--no-peers", action="store_true", help="leave out Kafka, as when profiling")
    for flag, whose in {"--set": OURS, "--kafka": THEIRS}.items():
        about = f"a setting of {whose}; may be repeated"
        add(flag, type=setting, action="append", default=[], metavar="KEY=VALUE", help=about)
    return parser


def main() -> None:
    parser = make_parser()
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that servers and data go too
    records = measures.records_in(arguments.stream_mb * 1e6)
    sizes = Sizes(max(arguments.partitions, 10), records, arguments.seconds)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=ROOT / "build") as scratch:
        plan = Plan(
            scratch=Path(scratch),
            sample=Path(scratch) / "sessions.ndjson",
            sample_records=SAMPLE_RECORDS,
            stream_records=records,
            partitions=FEW_PARTITIONS,
            cold=False,
            server=dict(arguments.set),
            kafka=dict(arguments.kafka),
            producer=measures.PRODUCER,
            consumer=measures.CONSUMER,
        )
        report.print_setup(plan)
        measures.write_sample(plan)
        names = [OURS] if arguments.no_peers else [OURS, THEIRS]
        found = {part: PARTS[part](plan, sizes, names) for part in arguments.only}
    print(f"\n{DIFFERENCES}")
    if (curves := found.get("latency")) and is_standard(parser, arguments, "only"):
        draw_latency(curves)


if __name__ == "__main__":
    main()
