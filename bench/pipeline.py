"""Runs one Spark pipeline on StreamLake, and on Kafka with HDFS, and compares space and time."""

import argparse
import json
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import asdict
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import measures
import plots
import report
from brokers import kafka_version
from harness import ROOT
from hdfs import hdfs_version
from measures import Plan
from pipeline_sample import prepare
from pipeline_stacks import APART, COMBINED, Result, Run, baseline, ours
from run import positive, setting


class Stack(NamedTuple):
    title: str
    start: Callable[[Plan], AbstractContextManager[Run]]
    space_bar: float | None = None  # a baseline that has one is also held to BATCH_BARS


OURS = {
    "streamlake": Stack("StreamLake", partial(ours, steps=COMBINED)),
    "streamlake-apart": Stack("StreamLake, two updates", partial(ours, steps=APART)),
}
BASELINES = {
    "default": Stack("Kafka + HDFS, defaults", partial(baseline, steps=APART, zstd=False), 8),
    "zstd": Stack("Kafka + HDFS, zstd", partial(baseline, steps=APART, zstd=True), 3),
    "zstd-combined": Stack(
        "Kafka + HDFS, zstd, combined", partial(baseline, steps=COMBINED, zstd=True)
    ),
}
STACKS = BASELINES | OURS
USUAL = ["streamlake", "zstd", "default"]  # the last pushes the sample out of the page cache
SIZES = [1_000_000, 10_000_000]
WARM_UP_RECORDS = 100_000
BATCH_BARS = {1_000_000: 1, 10_000_000: 1.5}


def describe(stack: str, result: Result) -> str:
    def sizes(parts: dict[str, int]) -> str:
        each = ", ".join(f"{name} {size / 1e6:,.0f}" for name, size in parts.items())
        return f"{sum(parts.values()) / 1e6:,.0f} MB ({each})"

    rates = (f"{k} {result.json_bytes / 1e6 / v:.0f}" for k, v in result.stream_seconds.items())
    stages = ", ".join(f"{name} {seconds:.1f}" for name, seconds in result.batch_seconds.items())
    return (
        f"{STACKS[stack].title}: {result.records:,} records of {result.json_bytes / 1e9:.2f} GB\n"
        f"  stream, MB/s  {', '.join(rates)}\n"
        f"  batch         {sum(result.batch_seconds.values()):.1f} s ({stages})\n"
        f"  right after   {sizes(result.bytes_after)}\n"
        f"  once expired  {sizes(result.bytes_expired)}"
    )


def print_ratios(space_bar: float | None, theirs: Result, our: Result) -> None:
    def ratio(figure: str) -> float:
        return float(sum(getattr(theirs, figure).values()) / sum(getattr(our, figure).values()))

    ratios = {
        f"time to {step}": (seconds / our.stream_seconds[step], None)
        for step, seconds in theirs.stream_seconds.items()
    } | {
        "batch time": (ratio("batch_seconds"), space_bar and BATCH_BARS.get(our.records)),
        "space right after the run": (ratio("bytes_after"), None),
        "space once snapshots have expired": (ratio("bytes_expired"), space_bar),
    }
    if set(APART) <= theirs.batch_seconds.keys() - our.batch_seconds.keys():
        # The most that the baseline could gain by combining its stages too.
        least = sum(theirs.batch_seconds.values()) - max(theirs.batch_seconds[s] for s in APART)
        ratios["batch time, less its slower rewrite"] = (
            least / sum(our.batch_seconds.values()),
            None,
        )
    for title, (value, bar) in ratios.items():
        print(f"  {title:<36}{value:6.2f}x  {report.verdict(value, bar) if bar else ''}".rstrip())


def draw(records: int, results: dict[str, Result]) -> None:
    size, name = f"{records // 10**6} million records", f"{records // 10**6}m"
    space = {
        STACKS[stack].title: {
            "right after the run": sum(result.bytes_after.values()) / 1e9,
            "once snapshots have expired": sum(result.bytes_expired.values()) / 1e9,
        }
        for stack, result in results.items()
    }
    plots.bars(f"pipeline-space-{name}", f"Space to survive two lost disks, {size}", "GB", space)
    times = {STACKS[stack].title: result.batch_seconds for stack, result in results.items()}
    plots.bars(f"pipeline-time-{name}", f"Batch time, {size}", "s", times, stacked=True)


def summarise(folder: Path, records: int) -> None:
    """From all that is saved, so that parts which ran apart are compared too."""
    files = {stack: folder / f"{stack}-{records}.json" for stack in STACKS}
    results = {k: Result(**json.loads(v.read_text())) for k, v in files.items() if v.exists()}
    print()
    for stack, result in results.items():
        print(describe(stack, result))
    for our, theirs in product(OURS, BASELINES):
        if our in results and theirs in results:
            print(f"{STACKS[theirs].title} / {STACKS[our].title}, at {records:,} records")
            print_ratios(STACKS[theirs].space_bar, results[theirs], results[our])
    if records in SIZES and results.keys() >= set(USUAL):
        draw(records, results)


def measure(arguments: argparse.Namespace, scratch: Path) -> None:
    sizes = sorted(set(arguments.records))
    plan = Plan(
        scratch=scratch,
        sample=scratch / "sessions.ndjson",
        sample_records=sizes[-1],
        stream_records=sizes[-1],
        partitions=4,
        cold=False,
        server=dict(arguments.set),
        kafka={},
        producer=measures.PRODUCER,
        consumer=measures.CONSUMER,
    )
    print(report.describe_machine(scratch))
    print(f"Kafka {kafka_version()} and HDFS {hdfs_version()} keep one replica, counted as three.")
    warm_up = min(WARM_UP_RECORDS, sizes[0])
    answers = prepare(plan, [warm_up, *sizes])
    for stack in arguments.only:
        with STACKS[stack].start(plan) as run:
            run(warm_up, answers[warm_up])
            for records in sizes:
                result = run(records, answers[records])
                saved = arguments.results / f"{stack}-{records}.json"
                saved.write_text(json.dumps(asdict(result), indent=2) + "\n")
                print(describe(stack, result), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--records", type=positive, nargs="+", default=SIZES, help="the sizes (%(default)s)")
    add("--only", nargs="*", choices=STACKS, default=USUAL, help="none: only report")
    add("--results", type=Path, default=ROOT / "build/pipeline", help="a folder to save them in")
    add("--set", type=setting, action="append", default=[], help="KEY=VALUE, for StreamLake")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that servers and data go too
    arguments.results.mkdir(parents=True, exist_ok=True)
    if arguments.only:
        with tempfile.TemporaryDirectory(prefix="bench-", dir=ROOT / "build") as scratch:
            measure(arguments, Path(scratch))
    for records in arguments.records:
        summarise(arguments.results, records)


if __name__ == "__main__":
    main()
