"""Prints the figures, the ratios beside their bars, and what they were measured on."""

import os
import platform
import re
import subprocess
from pathlib import Path
from statistics import median
from typing import NamedTuple

import duckdb

import plots
from brokers import Settings, kafka_version
from measures import Cost, Costs, Plan


class Ratio(NamedTuple):
    title: str
    ours: str
    peer: str
    figure: str  # a property of Cost
    bar: float | None
    at_most: bool = False


RATIOS = [
    Ratio("produce: throughput / Kafka's", "produce, StreamLake", "produce, Kafka", "rate", 1.0),
    Ratio(
        "produce: server CPU per GB / Kafka's",
        "produce, StreamLake",
        "produce, Kafka",
        "cpu_per_byte",
        0.5,
        at_most=True,
    ),
    Ratio("table on: throughput / Kafka's", "produce, table on", "produce, Kafka", "rate", None),
    Ratio(
        "table on: server CPU per GB / Kafka's",
        "produce, table on, until converted",
        "produce, Kafka",
        "cpu_per_byte",
        None,
    ),
    Ratio("consume: throughput / Kafka's", "consume, StreamLake", "consume, Kafka", "rate", 1.0),
    Ratio(
        "convert: per core / DuckDB's", "convert, StreamLake", "convert, DuckDB", "core_rate", 1.5
    ),
    Ratio("replay: per core / DuckDB's", "replay, StreamLake", "convert, DuckDB", "core_rate", 1.5),
]
PRODUCE_BAR_BYTES = 4e9
DIFFERENCES = """\
How the sides differ
- StreamLake syncs before each reply. Kafka replies from the page cache, and its time runs through
  one final sync of its files. Each keeps one copy.
- CPU is that of the server's process. Kafka is not charged for the kernel's writeback or the final
  sync, nor for starting and warming its JVM.
- The client shares the cores with the broker, so it can be what limits throughput.
- Unless --cold is given, the page cache stays as producing left it, with Kafka's log in it.
- StreamLake's conversion also reads the log, checks that each record can be rebuilt, syncs and
  commits. DuckDB reads a cached file, and syncs nothing."""


def describe_cost(name: str, costs: list[Cost]) -> str:
    """Medians."""
    return (
        f"{name:<36}{costs[0].bytes / 1e9:6.2f} GB"
        f"{median(cost.rate for cost in costs) / 1e6:8.0f} MB/s"
        f"{median(cost.cpu_per_byte for cost in costs) * 1e9:8.2f} CPU-s/GB"
        f"{median(cost.core_rate for cost in costs) / 1e6:8.0f} MB/CPU-s"
    )


def verdict(value: float, bar: float, at_most: bool = False, unit: str = "x") -> str:
    met = value <= bar if at_most else value >= bar
    return f"bar: at {'most' if at_most else 'least'} {bar:g}{unit}, {'met' if met else 'NOT MET'}"


def judge(title: str, value: float, bar: float, at_most: bool = False, unit: str = "x") -> None:
    print(f"{title:<58}{value:7.2f}{unit:<3}  {verdict(value, bar, at_most, unit)}", flush=True)


def describe_ratio(ratio: Ratio, rounds: list[Costs]) -> str:
    values = [
        getattr(costs[ratio.ours], ratio.figure) / getattr(costs[ratio.peer], ratio.figure)
        for costs in rounds
    ]
    value = median(values)
    line = f"{ratio.title:<40}{value:6.2f}x  ({min(values):.2f} to {max(values):.2f})"
    if ratio.bar is None:
        return line
    if ratio.ours.startswith("produce") and rounds[0][ratio.ours].bytes < PRODUCE_BAR_BYTES:
        return f"{line}, not judged on less than {PRODUCE_BAR_BYTES / 1e9:.0f} GB"
    return f"{line}  {verdict(value, ratio.bar, ratio.at_most)}"


def describe_settings(settings: Settings) -> str:
    return " ".join(f"{name}={value}" for name, value in settings.items()) or "defaults"


def describe_machine(scratch: Path) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    disk = subprocess.check_output(["df", "--output=source,fstype", scratch], text=True)
    return (
        f"Machine: {len(os.sched_getaffinity(0))} cores of {model[1] if model else 'unknown type'},"
        f" {memory / 2**30:.0f} GiB, {' with '.join(disk.split()[-2:])}, Linux {platform.release()}"
    )


def print_setup(plan: Plan) -> None:
    print(describe_machine(plan.scratch))
    print(f"StreamLake: {describe_settings(plan.server)}")
    print(f"Kafka {kafka_version()}: one KRaft node, {describe_settings(plan.kafka)}")
    print(f"DuckDB {duckdb.__version__}: one thread")
    print(f"Producer: {describe_settings(plan.producer)}")
    print(f"Consumer: {describe_settings(plan.consumer)}")
    print(f"Partitions: {plan.partitions}. Page cache: {'emptied' if plan.cold else 'left alone'}.")


def print_results(rounds: list[Costs]) -> None:
    print(f"\nMedians of {len(rounds)}, in bytes of JSON")
    for name in sorted(rounds[0]):
        print(describe_cost(name, [costs[name] for costs in rounds]))
    print("\nRatios within each round: median (range)")
    for ratio in RATIOS:
        if ratio.ours in rounds[0] and ratio.peer in rounds[0]:
            print(describe_ratio(ratio, rounds))
    print(f"\n{DIFFERENCES}")


def draw_results(rounds: list[Costs]) -> None:
    """The rates that have a bar, each beside its peer's."""
    groups = {}
    for ratio in RATIOS:
        if ratio.bar is None or ratio.at_most:
            continue
        label = ratio.ours.split(", ")[0] + (", per core" if ratio.figure == "core_rate" else "")
        groups[label] = {
            name.split(", ")[1]: median(getattr(it[name], ratio.figure) for it in rounds) / 1e6
            for name in (ratio.ours, ratio.peer)
        }
    plots.bars(
        "speed", "Rates in bytes of JSON. Replay is beside DuckDB's conversion", "MB/s", groups
    )
