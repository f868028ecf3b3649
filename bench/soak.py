"""Checks that the server stays flat under a steady mix of all its work: `make bench-soak`."""

import argparse
import contextlib
import resource
import sys
import tempfile
import threading
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path
from statistics import median
from typing import NamedTuple

import nbd
import plots
import soak_work
from brokers import run_streamlake
from harness import ROOT, Server
from measures import expect
from report import describe_machine
from scrape import Scrape

SAMPLE_SECONDS = 3
# With the usual 128 MiB, the first PLog would still be filling when the warm-up ends.
SETTINGS = nbd.LISTEN | {"plog.size.bytes": str(4 << 20)}
METHOD = """\
How it is judged
- The first third is the warm-up. The median of the last third is compared with that of the second.
- Every user checks what it reads, and the first wrong answer ends the run."""


class Watched(NamedTuple):
    title: str
    metric: str
    unit: float
    allowance: float | None  # how much it may rise, in units


MEMORY = [
    Watched("resident memory", "process_resident_memory_bytes", 1e6, 5),
    Watched("heap in use", "heap_bytes", 1e6, 2),
    Watched("space on disk", "pool_used_bytes", 1e6, None),
]
COUNTS = [
    Watched("file descriptors", "process_open_fds", 1, 3),
    Watched("threads", "process_threads", 1, 3),
]

Samples = dict[Watched, list[plots.Point]]


def act(user: soak_work.User, stopping: threading.Event) -> int:
    """Returns how many rounds it did."""
    with contextlib.closing(user):
        return next(count for count, rest in enumerate(user, 1) if stopping.wait(rest))


def soak(server: Server, minutes: float) -> Samples:
    samples: Samples = {watched: [] for watched in MEMORY + COUNTS}
    stopping, began = threading.Event(), time.monotonic()
    with ThreadPoolExecutor(len(soak_work.USERS)) as threads:
        users = {it.__name__: threads.submit(act, it(server), stopping) for it in soak_work.USERS}
        try:
            while (now := (time.monotonic() - began) / 60) < minutes:
                page = Scrape(server)
                for watched, points in samples.items():
                    points.append((now, page(watched.metric) / watched.unit))
                for failed in wait(users.values(), SAMPLE_SECONDS, FIRST_EXCEPTION).done:
                    failed.result()
        finally:
            stopping.set()
    print("Rounds: " + ", ".join(f"{name} {it.result():,}" for name, it in users.items()))
    return samples


def print_work(server: Server, minutes: float) -> None:
    page = Scrape(server)
    expect("something was replayed from Parquet", page("replayed_bytes_total") > 0, True)
    expect("problems", server.admin("GET", "status")["problems"], [])
    clients = sum(
        sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    print(
        f"{page('requests_total'):,.0f} requests, {page('appended_records_total'):,.0f} records,"
        f" {page('replayed_bytes_total') / 1e6:,.0f} MB replayed,"
        f" {page('metadata_commits_total'):,.0f} commits, {page('warnings_total'):.0f} warnings\n"
        f"Share of a core: server {page('process_cpu_seconds_total') / minutes / 60:.0%},"
        f" clients {clients / minutes / 60:.0%}"
    )


def judge(watched: Watched, points: list[plots.Point]) -> bool:
    values, third = [value for _, value in points], len(points) // 3
    before, after = median(values[third:-third]), median(values[-third:])
    line = f"{watched.title + (', MB' if watched.unit > 1 else ''):<24}{before:8.1f}{after:8.1f}"
    is_flat = watched.allowance is None or after - before <= watched.allowance
    if watched.allowance is not None:
        line += f"  bar: at most {watched.allowance:g} more, {'met' if is_flat else 'NOT MET'}"
    print(line)
    return is_flat


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30, help="at least 0.5")
    parser.add_argument("--scratch", type=Path, default=ROOT / "build", help="the disk to use")
    arguments = parser.parse_args()
    if arguments.minutes < 0.5:
        parser.error("--minutes must be at least 0.5")
    print(describe_machine(arguments.scratch), flush=True)
    with (
        tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch,
        run_streamlake(Path(scratch) / "server", SETTINGS) as server,
    ):
        try:
            soak_work.prepare(server)
            samples = soak(server, arguments.minutes)
            print_work(server, arguments.minutes)
        finally:
            print(server.log.read_text()[-4000:], end="", file=sys.stderr)
    print(f"\n{'Medians of thirds':<24}{'second':>8}{'last':>8}")
    verdicts = [judge(watched, points) for watched, points in samples.items()]
    print(f"\n{METHOD}")
    for name, title, unit, group in (
        ("soak-memory", "Memory and space in a mixed soak", "MB", MEMORY),
        ("soak-handles", "Descriptors and threads in a mixed soak", "count", COUNTS),
    ):
        plots.lines(name, title, "minutes", unit, {it.title: samples[it] for it in group})
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
