"""A data dir with every kind of stored data, as each release wrote it, still opens whole.

To add this release's: PYTHONPATH=tests python tests/e2e/test_releases.py /srv/streamlake-fixture
That is a new data dir. A disk's label records its path, so it should say nothing of your machine.
Nothing that `check` looks for may expire, as the archives only grow older.
"""

import json
import lzma
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest
from confluent_kafka import TopicPartition

import nbd
import registry_tools as registry
from committed import read_to_end
from harness import ROOT, Server, run, wait_until
from holdings import pool

FOLDER = Path(__file__).resolve().with_name("data_dirs")
ARCHIVES = sorted(FOLDER.glob("release-*.tar.xz"))
FOR_EVER = {"retention.ms": "-1"}
SCHEMA = registry.record(n="long")
ANN = ("ann", "a secret for tests only")

ODD = [b'{"n": 1.50, "tags": {"a": ["\\u00e9"]}}', b"text", b"\xff", b"", None]
# The settings of each topic, and the key and value of each of its records.
TOPICS = {
    "plain": ({}, [(None, value) for value in ODD]),
    "archived": ({"archive.after.ms": "0"}, [(b"k", value) for value in ODD]),
    "compacted": ({"cleanup.policy": "compact"}, [(b"a", b"1"), (b"b", b"2")]),
    "appended": (
        {"table.enable": "true", "table.partition.by": "bucket(2, _kafka_offset)"},
        [(b"k", value) for value in ODD],
    ),
    "upserted": (
        {"table.enable": "true", "table.mode": "upsert"},
        [(b"a", b'{"n": 1}'), (b"b", b'{"n": 2}'), (b"a", b'{"n": 3}'), (b"b", None)],
    ),
    "changed": (
        {"table.enable": "true", "table.mode": "debezium"},
        [
            (b"a", b'{"op": "c", "before": null, "after": {"n": 1}}'),
            (b"a", b'{"op": "u", "before": {"n": 1}, "after": {"n": 2}}'),
        ],
    ),
    "typed": ({"table.enable": "true"}, [(None, registry.framed(1, b"\x54"))]),
}
HEADERS = [("h", b"1"), ("h", None)]


def write_topics(server):
    assert registry.register(server, "typed-value", SCHEMA) == 1
    producer = server.producer()
    for name, (settings, records) in TOPICS.items():
        server.create_topic(name, 1, FOR_EVER | settings | {"table.buffer.ms": "0"})
        for n, (key, value) in enumerate(records):
            producer.produce(name, value, key, timestamp=n + 1, headers=HEADERS)
        assert producer.flush(30) == 0
        if "table.enable" in settings:
            server.await_only_parquet(name)
    wait_until(lambda: server.describe("archived")["offsets"][0]["log_start"] == 5, "the archive")


def check_topics(server):
    for name, (_, records) in TOPICS.items():
        found = [(m.key(), m.value(), m.timestamp()[1], m.headers()) for m in server.read_all(name)]
        assert found == [(*record, n + 1, HEADERS) for n, record in enumerate(records)], name
    for name, values in {"upserted": [3], "changed": [2], "typed": [42]}.items():
        assert column(server, name) == values
    assert column(server, "appended") == [1.5, None, None, None, None]
    assert json.loads(registry.ok(server, "GET", "schemas/ids/1")["schema"]) == SCHEMA
    assert registry.ok(server, "GET", "subjects/typed-value/versions") == [1]


def column(server, table):
    """As SQL and PyIceberg both read it."""
    values = [row["n"] for row in server.sql(f"select n from {table} order by n")]
    rows = server.catalog().load_table(f"default.{table}").scan(selected_fields=("n",)).to_arrow()
    assert rows.sort_by("n")["n"].to_pylist() == values
    return values


def write_tables(server):
    server.cli(
        "sql",
        "create table ledger as select n from range(4) t(n); delete from ledger where n = 0;"
        "insert into ledger values (4)",
    )
    server.cli("erase", "ledger", "--where", "n = 2")
    server.cli("table", "clone", "ledger", "copy")
    server.cli("sql", "update copy set n = 10 where n = 1")
    server.cli("table", "optimize", "copy")
    server.cli("table", "lock", "ledger", "--hold", "on")
    server.cli("topic", "lock", "plain", "--keep", "7y")


def check_tables(server):
    assert (column(server, "ledger"), column(server, "copy")) == ([1, 3, 4], [3, 4, 10])
    for words in (("sql", "drop table ledger"), ("topic", "delete", "plain")):
        assert b"locked" in server.cli(*words, check=False).stderr


def write_buckets(server):
    s3 = server.s3()
    s3.create_bucket(Bucket="held", ObjectLockEnabledForBucket=True)
    s3.put_object(Bucket="held", Key="k", Body=b"old", ObjectLockLegalHoldStatus="ON")
    s3.put_object(Bucket="held", Key="k", Body=b"new")
    s3.delete_object(Bucket="held", Key="k")
    s3.create_bucket(Bucket="live")
    s3.put_object(Bucket="live", Key="k", Body=b"then", Metadata={"by": "ann"})
    server.cli("bucket", "snapshot", "live", "snapshot")
    server.cli("bucket", "clone", "snapshot", "clone")
    s3.put_object(Bucket="clone", Key="own", Body=b"own")
    s3.put_object(Bucket="live", Key="k", Body=b"now")


def check_buckets(server):
    s3 = server.s3()

    def read(bucket, key="k", **options):
        return s3.get_object(Bucket=bucket, Key=key, **options)["Body"].read()

    listed = s3.list_object_versions(Bucket="held")
    new, old = (version["VersionId"] for version in listed["Versions"])
    assert (read("held", VersionId=new), read("held", VersionId=old)) == (b"new", b"old")
    assert [marker["IsLatest"] for marker in listed["DeleteMarkers"]] == [True]
    with pytest.raises(s3.exceptions.ClientError, match="AccessDenied"):
        s3.delete_object(Bucket="held", Key="k", VersionId=old)
    assert [*map(read, ("live", "snapshot", "clone"))] == [b"now", b"then", b"then"]
    assert read("clone", "own") == b"own"
    assert s3.head_object(Bucket="snapshot", Key="k")["Metadata"] == {"by": "ann"}


def write_volumes(server):
    def put(name, data):
        with nbd.connect(server, name) as client:
            client.write(2**30 - 2, data, flags=1)  # durable before the reply

    server.cli("volume", "create", "disk", "1T")
    put("disk", b"first")
    server.cli("volume", "snapshot", "disk", "one")
    server.cli("volume", "clone", "disk@one", "twin")
    put("disk", b"FI")
    put("twin", b"th")


def check_volumes(server):
    for name, data in {"disk": b"FIrst", "disk@one": b"first", "twin": b"thrst"}.items():
        with nbd.connect(server, name) as client:
            assert client.read(2**30 - 3, 7) == b"\0" + data + b"\0"


def write_transactions(server):
    server.create_topic("paid", 1, FOR_EVER)
    consumer = server.consumer(group_id="readers")
    producer = server.producer(transactional_id="payer")
    producer.init_transactions(30)
    for value, end in (("no", producer.abort_transaction), ("yes", producer.commit_transaction)):
        producer.begin_transaction()
        producer.produce("paid", value)
        offsets = [TopicPartition("plain", 0, len(value))]
        producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata(), 30)
        producer.flush(30)
        end(30)
    consumer.close()


def check_transactions(server):
    assert [(m.offset(), m.value()) for m in read_to_end(server, "paid")] == [(2, b"yes")]
    consumer = server.consumer(group_id="readers")
    assert consumer.committed([TopicPartition("plain", 0)], 30)[0].offset == 3
    consumer.close()


def write_users(server):
    server.admin("POST", "users", {"user": ANN[0], "secret": ANN[1]})
    server.cli("acl", "add", "ann", "read", "--topic", "plain")


def check_users(server):
    ann = server.as_user(ANN)
    assert [topic["name"] for topic in ann.admin("GET", "topics")["topics"]] == ["plain"]
    assert server.as_user(("ann", "wrong")).http("GET", "/admin/v1/topics").status_code == 401


def anonymous(entry):
    if entry.name == "pool/ballast":  # it holds nothing, and does not compress
        return None
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def write(archive, data_dir):
    """It ends with a kill, so that the last changes are only in the journal and the log."""
    with tempfile.TemporaryDirectory() as folder:
        server = Server(folder, nbd.LISTEN)
        server.data_dir = data_dir
        server.start()
        try:
            for step in (write_topics, write_tables, write_users, write_buckets, write_volumes):
                step(server)
            write_transactions(server)
        finally:
            server.kill()
        with tarfile.open(archive, "x:xz") as packed:
            for name in ("pool", "pool-id"):
                packed.add(server.data_dir / name, name, filter=anonymous)


def check(server):
    for step in (check_topics, check_tables, check_buckets, check_volumes, check_transactions):
        step(server)


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_it_opens_whole_and_goes_on(archive, tmp_path):
    server = Server(tmp_path, nbd.LISTEN)
    with tarfile.open(archive) as packed:
        packed.extractall(server.data_dir, filter="tar")
    try:
        check(server.start())
        assert pool(server, "scrub")["problems"] == []
        producer = server.producer()
        producer.produce("upserted", b'{"n": 4}', b"a")
        assert producer.flush(30) == 0
        assert column(server, "upserted") == [4]
        server.stop()
        check_users(server.start("--set", "auth.enable=true"))
    finally:
        server.stop()


def archive_of_this_release():
    return FOLDER / f"release-{run('--version').stdout.decode().split()[1]}.tar.xz"


def test_this_release_has_a_small_archive_that_names_no_folder():
    packed = archive_of_this_release().read_bytes()
    contents = lzma.decompress(packed)
    assert len(packed) < 300_000
    assert b"/tmp/" not in contents and bytes(ROOT) not in contents


if __name__ == "__main__":
    write(archive_of_this_release(), Path(sys.argv[1]))
