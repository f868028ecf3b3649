"""What a piece of work costs a cluster, as its nodes, PostgreSQL and SeaweedFS count it."""

import os
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from cluster import Cluster

Counts = dict[str, float]


def cpu_seconds(pid: int) -> float:
    """Of a process and all its children, ended ones too."""
    seconds = 0.0
    with suppress(FileNotFoundError, ProcessLookupError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        seconds = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text()
        seconds += sum(cpu_seconds(int(child)) for child in children.split())
    return seconds


def nodes_cpu_seconds(cluster: Cluster) -> float:
    return sum(cpu_seconds(node.process.pid) for node in cluster.running())


def take_counts(cluster: Cluster) -> Counts:
    """Running totals."""
    postgres, store = cluster.services.postgres, cluster.services.seaweed
    # Each writer's numbers start at 1, and those that lost a race are counted too.
    ((commits, wal_bytes),) = postgres.sql(
        "SELECT sum(claimed - 1), pg_current_wal_lsn() - '0/0' FROM streamlake_writers",
        cluster.database,
    )
    requests: Counter[str] = store.request_counts()
    return {
        "seconds": time.monotonic(),
        **{f"S3 {kind}s": requests[kind] for kind in ("PUT", "GET", "DELETE", "LIST")},
        "metadata commits": int(commits),
        "PostgreSQL's WAL, kB": int(wal_bytes) / 1e3,
        "CPU-s of the nodes": nodes_cpu_seconds(cluster),
        "CPU-s of PostgreSQL": cpu_seconds(postgres.process.pid),
        "CPU-s of SeaweedFS": cpu_seconds(store.process.pid),
    }


def take_holdings(cluster: Cluster) -> Counts:
    """What is stored now."""
    ((keys, key_bytes),) = cluster.services.postgres.sql(
        "SELECT count(*), sum(length(key) + length(value)) FROM streamlake_meta", cluster.database
    )
    objects = cluster.objects()
    return {
        "metadata keys": int(keys),
        "metadata, kB": int(key_bytes) / 1e3,
        "S3 objects": len(objects),
        "S3, MB": sum(objects.values()) / 1e6,
    }


def since(before: Counts, now: Counts) -> Counts:
    return {name: now[name] - before[name] for name in now}


def print_counts(columns: dict[str, tuple[Counts, float]]) -> None:
    """Each column's counts are divided by the number beside them."""
    print(f"{'':<24}" + "".join(f"{title:>20}" for title in columns))
    for name in next(iter(columns.values()))[0]:
        if name != "seconds":
            cells = (counts[name] / unit for counts, unit in columns.values())
            print(f"{name:<24}" + "".join(f"{cell:20.2f}" for cell in cells), flush=True)
