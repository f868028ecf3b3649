"""The paper's metadata experiment: planning as a table grows, beside Iceberg's Java planner."""

import argparse
import http.client
import json
import os
import random
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from harness import BINARY, ROOT, Server
from interop.program import Program
from report import judge

SIZES = [(960, 489_000), (9600, 4_409_000)]  # hourly partitions, and files
FIRST_HOUR = 482_136  # 2025-01-01
SUBSCRIBERS = 1_000_000_000
QUERIES = 100
WARM_UP = 30
GIGABYTE = 1e9
DIFFERENCES = """\
How it is measured
- A query asks for one hour and a random range of subscribers. The planners must agree.
- The file entries are synthetic, with statistics for 5 columns. Iceberg's Java library writes them
  in manifests of 16 hours, and commits them through the REST catalog.
- StreamLake's time is a whole request over loopback, with the parsing of its reply.
- Java's time is planFiles() in a warm JVM, with the table and its manifest list already loaded.
  It reads manifests from StreamLake's S3 port."""

Ask = Callable[[dict[str, Any]], Any]


class Query(NamedTuple):
    start: str
    end: str
    least: int
    greatest: int

    def as_filter(self) -> dict[str, Any]:
        def between(column: str, low: object, high: object) -> dict[str, Any]:
            left = {"type": "gt-eq", "term": column, "value": low}
            right = {"type": "lt", "term": column, "value": high}
            return {"type": "and", "left": left, "right": right}

        hour = between("start_time", self.start, self.end)
        subscribers = between("subscriber", self.least, self.greatest)
        return {"type": "and", "left": hour, "right": subscribers}

    def as_sql(self) -> str:
        return (
            f"SELECT count(url) FROM sessions WHERE start_time >= '{self.start}'"
            f" AND start_time < '{self.end}'"
            f" AND subscriber >= {self.least} AND subscriber < {self.greatest}"
        )


class Timing(NamedTuple):
    ours: float
    java: float
    files: float


def make_queries(hours: range, count: int) -> list[Query]:
    """The same ranges of subscribers at every size."""
    chance = random.Random(count)
    queries = []
    for _ in range(count):
        hour = FIRST_HOUR + hours[int(chance.random() * len(hours))]
        start, end = (datetime.fromtimestamp(h * 3600, UTC).isoformat() for h in (hour, hour + 1))
        least, greatest = sorted(chance.sample(range(SUBSCRIBERS), 2))
        queries.append(Query(start, end, least, greatest))
    return queries


def time_server(server: Server, queries: list[Query]) -> list[tuple[float, set[str]]]:
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"))
    results = []
    for query in queries:
        body = json.dumps({"filter": query.as_filter()}).encode()
        began = time.perf_counter()
        route = "/admin/v1/tables/default/sessions/plan"
        connection.request("POST", route, body, {"Content-Type": "application/json"})
        plan = json.loads(connection.getresponse().read())
        results.append((time.perf_counter() - began, {file["path"] for file in plan["files"]}))
    connection.close()
    return results


def await_idle(server: Server) -> None:
    """A checkpoint of the metadata may follow the commits, and would take a core from both."""

    def cpu_ticks() -> int:
        fields = Path(f"/proc/{server.process.pid}/stat").read_text().split()
        return int(fields[13]) + int(fields[14])

    for _ in range(30):
        before = cpu_ticks()
        time.sleep(1)
        if cpu_ticks() - before < 5:
            return


def measure(server: Server, java: Ask, hours: int) -> Timing:
    queries = make_queries(range(hours), WARM_UP) + make_queries(range(hours), QUERIES)
    await_idle(server)
    theirs = [java({"filter": query.as_filter()}) for query in queries][WARM_UP:]
    ours = time_server(server, queries)[WARM_UP:]
    if [paths for _, paths in ours] != [set(plan["paths"]) for plan in theirs]:
        raise SystemExit("The two planners disagree.")
    return Timing(
        median(seconds for seconds, _ in ours),
        median(plan["seconds"] for plan in theirs),
        median(len(paths) for _, paths in ours),
    )


class MemoryWatch(threading.Thread):
    """The most anonymous memory that a process has had, looking 20 times a second."""

    def __init__(self, pid: int) -> None:
        super().__init__(daemon=True)
        self.status = Path(f"/proc/{pid}/status")
        self.peak_bytes = 0
        self.done = threading.Event()
        self.start()

    def run(self) -> None:
        while not self.done.wait(0.05):
            if found := re.search(r"RssAnon:\s*(\d+)", self.status.read_text()):
                self.peak_bytes = max(self.peak_bytes, int(found[1]) * 1024)


def peak_of_sql(server: Server, query: Query) -> int:
    """The synthetic files cannot be read, so it first adds real rows for the query's hour."""
    server.sql(
        f"INSERT INTO sessions SELECT '{query.start}', {query.least} + range, 'Anhui', 'url', range"
        " FROM range(100000)"
    )
    command = [str(BINARY), "sql", query.as_sql(), "--server", server.url]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise SystemExit("streamlake sql failed.")
    return usage.ru_maxrss * 1024


def start_java(server: Server, scratch: Path) -> Program:
    command = [f"{os.environ['JAVA_HOME']}/bin/java", "-Xmx2g", "-XX:+UseParallelGC"]
    command += [f"-Djava.io.tmpdir={scratch}", "-cp", f"{ROOT}/build/jars/iceberg/*"]
    command += [str(ROOT / "bench/Planner.java"), server.url]
    # The catalog hands out the S3 endpoint. Should it ever not, requests fail on our HTTP port.
    return Program(command, scratch / "java.log", {"AWS_ENDPOINT_URL": server.url})


def grow(java: Ask, before: tuple[int, int], after: tuple[int, int]) -> None:
    hours, files = after[0] - before[0], after[1] - before[1]
    counts = [files * (hour + 1) // hours - files * hour // hours for hour in range(hours)]
    began = time.monotonic()
    total = java({"hour": FIRST_HOUR + before[0], "counts": counts})
    print(f"{int(total):,} files in {after[0]:,} partitions after {time.monotonic() - began:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shrink", type=int, default=1, help="divides the partitions and files")
    shrink = parser.parse_args().shrink
    sizes = [(hours // shrink, files // shrink) for hours, files in SIZES]
    timings = []
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as scratch:
        server = Server(scratch).start()
        watch = MemoryWatch(server.process.pid)
        try:
            with start_java(server, Path(scratch)) as java:
                for before, size in zip([(0, 0), *sizes], sizes, strict=False):
                    grow(java.ask, before, size)
                    timings.append(timing := measure(server, java.ask, size[0]))
                    print(
                        f"  medians of {QUERIES} queries: {timing.files:.0f} files,"
                        f" StreamLake {timing.ours * 1e3:.2f} ms, Java {timing.java * 1e3:.1f} ms"
                    )
            client_bytes = peak_of_sql(server, make_queries(range(-1, 0), 1)[0])
        finally:
            watch.done.set()
            watch.join()
            server.stop()
    print()
    judge(
        "planning time, largest table / smallest", timings[1].ours / timings[0].ours, 1.5, True, "x"
    )
    for (_, files), timing in zip(sizes, timings, strict=True):
        judge(f"Java's time / ours, at {files:,} files", timing.java / timing.ours, 10, False, "x")
    judge("server's peak anonymous memory", watch.peak_bytes / GIGABYTE, 1, True, " GB")
    judge("peak memory of streamlake sql", client_bytes / GIGABYTE, 1, True, " GB")
    print(f"\n{DIFFERENCES}")


if __name__ == "__main__":
    main()
