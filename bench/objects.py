"""Measures S3 PUT and GET against SeaweedFS, with one client and signed requests.

SeaweedFS 4.18 cannot be told to sync what comes through S3: `fs.configure -fsync` reaches only the
filer's own uploads, and its gateway sends chunks to the volumes without the flag. So one SeaweedFS
runs in a folder with the attribute `chattr +S`, where the kernel syncs every write, and another as
it is shipped, which answers from the page cache.
"""

import argparse
import os
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

import report
import seaweed
from brokers import run_streamlake
from harness import ROOT
from pools import print_ratio

LOAD = ROOT / "build/bench/object-load"
OURS, SYNCING, SHIPPED = "StreamLake", "SeaweedFS, syncing", "SeaweedFS, not syncing"


class Shape(NamedTuple):
    name: str
    size: int
    objects: int
    connections: int


SHAPES = [
    Shape("4 KiB", 4 << 10, 2000, 8),
    Shape("256 KiB", 256 << 10, 500, 8),
    Shape("32 MiB", 32 << 20, 12, 4),
]


class Side(NamedTuple):
    name: str
    endpoint: str
    key: str
    secret: str


@contextmanager
def run_sides(scratch: Path) -> Iterator[list[Side]]:
    synced = scratch / "synced"
    synced.mkdir()
    (synced / "weed.log").touch()  # before the attribute, which only new files inherit
    subprocess.run(["chattr", "+S", synced], check=True)
    with ExitStack() as running, ThreadPoolExecutor() as threads:
        server = running.enter_context(run_streamlake(scratch / "ours", {"auth.enable": "true"}))
        server.s3().create_bucket(Bucket=seaweed.BUCKET)
        sides = [Side(OURS, server.s3_url, "admin", server.admin("GET", "self")["s3_secret"])]
        ports = seaweed.free_ports(18)
        peers = {
            SYNCING: seaweed.Seaweed(synced, ports[:9]),
            SHIPPED: seaweed.Seaweed(scratch / "shipped", ports[9:]),
        }
        list(threads.map(running.enter_context, peers.values()))
        for name, peer in peers.items():
            sides.append(Side(name, f"http://127.0.0.1:{peer.port}", seaweed.KEY, seaweed.SECRET))
        yield sides


def run_load(side: Side, method: str, prefix: str, shape: Shape) -> float:
    """Gives objects a second."""
    place = f"{seaweed.BUCKET}/{prefix}/{shape.size}"
    numbers = map(str, (shape.objects, shape.size, shape.connections))
    command = [str(LOAD), method, side.endpoint, side.key, side.secret, place, *numbers]
    return shape.objects / float(subprocess.check_output(command))


def disk_flushes(folder: Path) -> int:
    device = folder.stat().st_dev
    counters = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}").resolve()
    disk = counters.parent if (counters / "partition").exists() else counters
    return int((disk / "stat").read_text().split()[15])


def check_syncs(sides: list[Side], scratch: Path) -> None:
    """With one connection no two puts can share a sync. This also warms each side up."""
    print("\nFlushes of the disk's cache for each PUT, one at a time")
    shape = Shape("", 4 << 10, 300, 1)
    for side in sides:
        os.sync()
        before = disk_flushes(scratch)
        run_load(side, "PUT", "syncs", shape)
        flushes = (disk_flushes(scratch) - before) / shape.objects
        print(f"{side.name:<24}{flushes:5.2f}")
        if (flushes >= 1) != (side.name != SHIPPED):
            raise SystemExit(f"{side.name} does not sync as it should, or the disk has no cache.")
        run_load(side, "GET", "syncs", shape)


Rates = dict[tuple[Shape, str, str], list[float]]


def measure(sides: list[Side], rounds: int) -> Rates:
    rates: Rates = defaultdict(list)
    for number in range(rounds):
        first = number % len(sides)
        for shape in SHAPES:
            for side in sides[first:] + sides[:first]:
                for method in ("PUT", "GET"):
                    os.sync()
                    rate = run_load(side, method, f"round-{number}", shape)
                    rates[shape, method, side.name].append(rate)
    return rates


def print_results(rates: Rates) -> None:
    for method in ("PUT", "GET"):
        for shape in SHAPES:
            print(f"\n{method} of {shape.objects} x {shape.name}, {shape.connections} at a time")
            for name in (OURS, SYNCING, SHIPPED):
                rate = median(rates[shape, method, name])
                print(f"{name:<24}{rate:8.0f} a second{rate * shape.size / 1e6:8.0f} MB/s")
            for name, bar in ((SYNCING, 1.0), (SHIPPED, None)):
                pairs = zip(rates[shape, method, OURS], rates[shape, method, name], strict=True)
                print_ratio(f"{OURS} / {name}", [ours / peer for ours, peer in pairs], bar)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scratch", type=Path, default=ROOT / "build", help="on ext4 or XFS")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        scratch = Path(folder).resolve()
        print(report.describe_machine(scratch))
        with run_sides(scratch) as sides:
            check_syncs(sides, scratch)
            print_results(measure(sides, options.rounds))


if __name__ == "__main__":
    main()
