"""Measures volumes against nbdkit's file plugin: the same disk, client, bytes and flushes."""

import argparse
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import report
from block_tools import LIBRARIES, environment, program
from brokers import empty_folder, run_streamlake
from harness import ROOT
from measures import expect

BAR = 0.7
MIB = 2**20
WRITE, COLD, WARM = "sequential write, then a flush", "sequential read, cold", "the same again"
RANDOM = "random 4 KiB writes, each flushed"
RANDOM_WRITES = 2000


def run(name: str, *words: object) -> bytes:
    return subprocess.check_output([program(name), *map(str, words)], env=environment())


@contextmanager
def our_export(folder: Path, size: int) -> Iterator[str]:
    with run_streamlake(folder, {"nbd.listen": "127.0.0.1:0"}) as server:
        server.cli("volume", "create", "bench", size)
        yield f"nbd://{server.nbd}/bench"


@contextmanager
def peer_export(folder: Path, size: int) -> Iterator[str]:
    """With nbdkit's defaults, on a sparse file."""
    plugin = LIBRARIES / "nbdkit/plugins/nbdkit-file-plugin.so"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with empty_folder(folder):
        image, ready = folder / "image", folder / "pid"
        image.touch()
        os.truncate(image, size)
        command = [program("nbdkit"), "-f", "-i", "127.0.0.1", "-p", str(port), "-P", str(ready)]
        command += [str(plugin) if plugin.exists() else "file", str(image)]
        with subprocess.Popen(command, env=environment()) as peer:
            try:
                while not ready.exists():
                    expect("nbdkit's exit status", peer.poll(), None)
                    time.sleep(0.01)
                yield f"nbd://127.0.0.1:{port}"
            finally:
                peer.terminate()


def evict(folder: Path) -> None:
    for path in folder.rglob("*"):
        try:
            descriptor = os.open(path, os.O_RDONLY)
        except FileNotFoundError:
            continue
        os.fsync(descriptor)
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(descriptor)


def copy_rate(size: int, *words: object) -> float:
    began = time.monotonic()
    run("nbdcopy", *words)
    return size / (time.monotonic() - began) / 1e6


def flushed_writes_rate(uri: str) -> float:
    job = ["--name=job", "--ioengine=nbd", f"--uri={uri}", "--rw=randwrite", "--bs=4k", "--fsync=1"]
    output = run("fio", *job, f"--io_size={RANDOM_WRITES * 4096}", "--output-format=json")
    result = json.loads(output[output.index(b"{") :])["jobs"][0]["write"]
    expect("fio's writes", result["total_ios"], RANDOM_WRITES)
    return float(result["iops"])


def measure(uri: str, folder: Path, source: Path) -> dict[str, float]:
    size = source.stat().st_size
    run("nbdcopy", source, "null:")  # so that it is in the page cache
    rates = {WRITE: copy_rate(size, "--flush", source, uri)}
    evict(folder)
    rates[COLD] = copy_rate(size, uri, "null:")
    rates[WARM] = copy_rate(size, uri, "null:")
    run("qemu-img", "compare", "-f", "raw", "-F", "raw", source, uri)
    rates[RANDOM] = flushed_writes_rate(uri)
    return rates


def print_results(ours: list[dict[str, float]], peers: list[dict[str, float]]) -> None:
    print(f"{'':<36}{'StreamLake':>14}{'nbdkit':>14}")
    for title in ours[0]:
        unit = "/s" if title == RANDOM else " MB/s"
        rates = [f"{median(it[title] for it in side):,.0f}{unit}" for side in (ours, peers)]
        ratios = [our[title] / peer[title] for our, peer in zip(ours, peers, strict=True)]
        line = f"{title:<36}{rates[0]:>14}{rates[1]:>14}{median(ratios):7.2f}x"
        line += f"  ({min(ratios):.2f} to {max(ratios):.2f})"
        print(line if title == RANDOM else f"{line}  {report.verdict(median(ratios), BAR)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rounds", type=int, default=5, help="medians are of so many (%(default)s)"
    )
    parser.add_argument("--mib", type=int, default=512, help="to write and read (%(default)s)")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that servers and data go too
    with tempfile.TemporaryDirectory(prefix="bench-", dir=ROOT / "build") as scratch:
        source, folder = Path(scratch) / "source", Path(scratch) / "server"
        print(report.describe_machine(Path(scratch)))
        print(
            ", ".join(run(it, "--version").decode().split("\n")[0] for it in ("nbdkit", "nbdcopy"))
        )
        with source.open("wb") as file:
            file.writelines(os.urandom(MIB) for _ in range(arguments.mib))
            os.fsync(file.fileno())
        ours: list[dict[str, float]] = []
        peers: list[dict[str, float]] = []
        sides = [(our_export, ours), (peer_export, peers)]
        for _ in range(arguments.rounds):
            for export, results in sides:
                with export(folder, arguments.mib * MIB) as uri:
                    results.append(measure(uri, folder, source))
            sides.reverse()
        print_results(ours, peers)


if __name__ == "__main__":
    main()
