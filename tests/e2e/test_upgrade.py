"""Data dirs that earlier releases wrote still open, whole.

Each one-disk archive in data_dirs/ is what `write` left behind when it ran on an earlier release:
STREAMLAKE_TEST_BINARY=OLD PYTHONPATH=tests python tests/e2e/test_upgrade.py ARCHIVE
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest
from confluent_kafka import TopicPartition

from harness import Server
from holdings import pool

ARCHIVES = sorted(Path(__file__).with_name("data_dirs").glob("one-disk*.tar.xz"))


def records(first, end):
    return [
        {"n": n, "user": {"name": f"u{n % 7}"}, "tags": ["a", n % 2 * "b"]}
        for n in range(first, end)
    ]


def lines(first, end):
    return b"".join(json.dumps(record).encode() + b"\n" for record in records(first, end))


def write(archive):
    """Two files in a table, a tail that is in the log only, a group, and a kill."""
    with tempfile.TemporaryDirectory() as folder:
        server = Server(folder).start()
        server.create_table_topic("events", 1, {"retention.ms": "-1"})
        server.create_topic("plain", 1, {"retention.ms": "-1"})
        for first in (0, 100):
            server.cli("produce", "events", input=lines(first, first + 100))
            server.await_only_parquet("events")
            server.catalog().load_table("default.events")
        consumer = server.consumer()
        consumer.commit(offsets=[TopicPartition("events", 0, 42)], asynchronous=False)
        consumer.close()
        server.cli("produce", "plain", input=lines(0, 50))
        server.cli("produce", "events", input=lines(200, 210))
        server.kill()
        with tarfile.open(archive, "w:xz") as packed:
            for name in ("pool", "pool-id"):
                packed.add(server.data_dir / name, name)


def check(server, end):
    assert server.cli("consume", "events").stdout == lines(0, end)
    assert server.cli("consume", "plain").stdout == lines(0, 50)
    rows = server.catalog().load_table("default.events").scan().to_arrow()
    assert rows.sort_by("n").select(["n", "user", "tags"]).to_pylist() == records(0, end)
    assert server.sql("select count(*) as n from events where n >= 150") == [{"n": end - 150}]
    consumer = server.consumer()
    assert consumer.committed([TopicPartition("events", 0)], 30)[0].offset == 42
    consumer.close()


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_it_opens_goes_on_and_takes_a_second_disk(archive, start_server, tmp_path):
    server = start_server()
    server.stop()
    server.data_dir = tmp_path / "old"
    with tarfile.open(archive) as packed:
        packed.extractall(server.data_dir, filter="tar")
    check(server.start(), 210)
    server.cli("produce", "events", input=lines(210, 220))
    server.cli("table", "optimize", "events")
    assert pool(server, "scrub")["problems"] == []
    pool(server, "replace-disk", server.data_dir / "pool", tmp_path / "new")
    server.restart()
    check(server, 220)


def test_there_is_an_archive():
    assert ARCHIVES


if __name__ == "__main__":
    write(sys.argv[1])
