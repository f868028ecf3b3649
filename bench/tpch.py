"""TPC-H through `streamlake sql`, beside DuckDB on local copies of the same Parquet files."""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import duckdb

import plots
from harness import ROOT, Server

BAR = 1.5
GENERATOR = ROOT / ".env/tpch/bin/tpchgen-cli"
QUERIES = Path(__file__).with_suffix(".sql").read_text().split(";")[:-1]
DIFFERENCES = """\
How the sides differ
- StreamLake's time includes starting the process, planning on the server, reading through its S3
  port with checksums, and printing JSON. The server shares the cores with the client.
- DuckDB runs in this process, so it pays for a new connection but not for loading the library.
- In one session, DuckDB keeps what it has fetched from the S3 port in memory.
- Both read from the page cache, and use every core."""

Rows = list[dict[str, Any]]
Files = dict[str, list[str]]


class Timing(NamedTuple):
    seconds: float
    rows: Rows


def load(server: Server, scratch: Path, scale: float) -> Files:
    """Fills the tables, and returns the paths of local copies of their files."""
    source = scratch / "generated"
    subprocess.run(
        [GENERATOR, f"--scale-factor={scale}", "--format=parquet", f"--output-dir={source}"],
        check=True,
    )
    copies: Files = {}
    for path in sorted(source.glob("*.parquet")):
        server.sql(f"create table {path.stem} as from '{path}'")
        for file in server.admin("POST", f"tables/default/{path.stem}/plan", {})["files"]:
            bucket, key = file["path"].removeprefix("s3://").split("/", 1)
            copy = str(scratch / Path(key).name)
            server.s3().download_file(bucket, key, copy)
            copies.setdefault(path.stem, []).append(copy)
    return copies


def run_streamlake(server: Server, queries: list[str]) -> Timing:
    start = time.perf_counter()
    output = server.cli("sql", "--format", "json", input=";".join(queries).encode()).stdout
    return Timing(time.perf_counter() - start, list(map(json.loads, output.splitlines())))


def run_duckdb(files: Files, queries: list[str]) -> Timing:
    start = time.perf_counter()
    config = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with duckdb.connect(config=config) as db:
        for table, paths in files.items():
            if any(table in query for query in queries):
                db.read_parquet(paths).create_view(table)
        found = [db.execute(f"select to_json(r) from ({query}) r").fetchall() for query in queries]
    seconds = time.perf_counter() - start
    return Timing(seconds, [json.loads(row) for rows in found for (row,) in rows])


def compare(
    sides: list[Callable[[list[str]], Timing]], queries: list[str], flip: bool
) -> list[float]:
    """The seconds that each side takes, once their answers are seen to be equal."""
    step = -1 if flip else 1
    ours, peers = [side(queries) for side in sides[::step]][::step]
    if ours.rows != peers.rows:
        sys.exit(f"The answers differ for:{queries[0] if len(queries) == 1 else ' all 22'}")
    return [ours.seconds, peers.seconds]


def describe(title: str, rounds: list[list[float]]) -> str:
    ours, peers = (median(side) for side in zip(*rounds, strict=True))
    ratios = [ours / peers for ours, peers in rounds]
    return (
        f"{title:<32}{ours:8.3f} s{peers:8.3f} s{median(ratios):7.2f}x"
        f"  ({min(ratios):.2f} to {max(ratios):.2f})"
    )


def judge(title: str, rounds: list[list[float]]) -> str:
    met = median(ours / peers for ours, peers in rounds) <= BAR
    return f"{describe(title, rounds)}  bar: at most {BAR}x, {'met' if met else 'NOT MET'}"


def measure(server: Server, files: Files, rounds: int) -> list[list[list[float]]]:
    """Returns the seconds in a new process, by round, query and side."""
    sides: list[Callable[[list[str]], Timing]] = [
        lambda queries: run_streamlake(server, queries),
        lambda queries: run_duckdb(files, queries),
    ]
    together = [compare(sides, QUERIES, number % 2 == 1) for number in range(rounds)]
    apart = [
        [compare(sides, [query], number % 2 == 1) for query in QUERIES] for number in range(rounds)
    ]
    print(f"\n{f'Medians of {rounds}':<32}{'StreamLake':>10}{'DuckDB':>10}   ratio  (range)")
    for number, times in enumerate(zip(*apart, strict=True), 1):
        print(describe(f"query {number}, in a new process", list(times)))
    totals = [[sum(side) for side in zip(*times, strict=True)] for times in apart]
    print(describe("all 22, each in a new process", totals))
    print(judge("all 22 in one session", together))
    print(f"\nEvery answer was equal.\n\n{DIFFERENCES}")
    return apart


def draw(apart: list[list[list[float]]]) -> None:
    groups = {}
    for number, times in enumerate(zip(*apart, strict=True), 1):
        ours, peers = (median(side) for side in zip(*times, strict=True))
        groups[f"query {number}"] = {"StreamLake, in a new process": ours, "DuckDB": peers}
    plots.bars("tpch", "TPC-H at scale factor 1", "s", groups)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="the scale factor (%(default)s)")
    parser.add_argument(
        "--rounds", type=int, default=3, help="medians are of this many (%(default)s)"
    )
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the server and data go too
    with tempfile.TemporaryDirectory(prefix="bench-", dir=ROOT / "build") as scratch:
        server = Server(scratch).start()
        try:
            files = load(server, Path(scratch), arguments.scale)
            size = sum(Path(path).stat().st_size for paths in files.values() for path in paths)
            print(
                f"Scale factor {arguments.scale}: {size / 1e6:.0f} MB. DuckDB {duckdb.__version__}."
            )
            apart = measure(server, files, arguments.rounds)
        finally:
            server.stop()
    if arguments.scale == 1:
        draw(apart)


if __name__ == "__main__":
    main()
