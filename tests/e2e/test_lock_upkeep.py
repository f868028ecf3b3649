"""A lock must not stop upkeep, nor let an engine change what readers make of the files."""

import io
import json
import random

import pyarrow.parquet
import pytest
from pyiceberg.manifest import DataFile, FileFormat
from pyiceberg.types import LongType

import iceberg_tools as iceberg
from harness import Server, problem_of, wait_until, wipe
from holdings import pool
from records import replay
from table_tools import convert, fill, load, send

MAPPING = "schema.name-mapping.default"
HOLD = {"hold": True}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    settings = {"brain.enable": "false", "brain.cpu.percent": "100"}
    server = Server(tmp_path_factory.mktemp("lock-upkeep"), settings).start()
    yield server
    server.stop()


def hold(server, name):
    server.admin("POST", f"tables/default/{name}/lock", HOLD)


def assert_locked_out(reply):
    assert reply.status_code == 403 and "is locked (" in reply.text, reply.text


def test_the_name_mapping_only_gains_columns(server):
    table = iceberg.create(server, "mapped")
    data = io.BytesIO()
    pyarrow.parquet.write_table(iceberg.plain_rows([1, 2]), data)
    table.add_files([iceberg.put(server, f"{table.location()}/data/bare.parquet", data.getvalue())])
    hold(server, "mapped")

    def mapping(*entries):
        return json.dumps([{"field-id": id, "names": names} for id, *names in entries])

    for text in (
        mapping((1, "kind"), (2, "id")),
        mapping((1, "id")),
        mapping((1, "id"), (2, "kind", "other")),
        mapping((1, "id"), (2, "kind"), (7, "kind")),
        mapping((1, "id"), (0, "kind")),
        "nonsense",
    ):
        update = {"action": "set-properties", "updates": {MAPPING: text}}
        assert_locked_out(iceberg.commit(server, "mapped", [update]))
    removal = {"action": "remove-properties", "removals": [MAPPING]}
    assert_locked_out(iceberg.commit(server, "mapped", [removal]))

    with table.update_schema() as update:
        update.add_column("later", LongType())
    assert "later" in table.refresh().properties[MAPPING]
    expected = [{"id": id, "kind": "a", "later": None} for id in (1, 2)]
    assert table.scan().to_arrow().to_pylist() == server.sql("FROM mapped ORDER BY id") == expected


def test_a_new_manifest_cannot_misdescribe_a_file(server):
    table = iceberg.create(server, "described", [1, 2])
    (task,) = table.scan().plan_files()
    hold(server, "described")

    def relist(**changes):
        names = ["content", "file_path", "file_format", "partition", "record_count"]
        entry = {name: getattr(task.file, name) for name in [*names, "file_size_in_bytes"]}
        file = DataFile.from_args(**entry | changes)
        updates = iceberg.snapshot_adding(table, [file], relisted=1)
        return iceberg.commit(server, "described", updates)

    for changes in (
        {"record_count": 0},
        {"file_size_in_bytes": 12},
        {"file_format": FileFormat.ORC},
        {"lower_bounds": {1: (100).to_bytes(8, "little")}},
        {"null_value_counts": {2: 2}},
        {"split_offsets": [9999]},
        {"key_metadata": b"key"},
    ):
        assert_locked_out(relist(**changes))
    for changes in ({}, {"lower_bounds": task.file.lower_bounds}):
        assert relist(**changes).status_code == 200
    assert iceberg.ids(table, row_filter="id < 100") == [1, 2]


def test_no_missing_file_gets_into_a_locked_table(server):
    """It could never be taken out again, and would fail every scan."""
    table = iceberg.create(server, "unchecked", [1], **{"commit.check-files": "false"})
    hold(server, "unchecked")
    absent = f"{table.location()}/data/absent.parquet"
    file = iceberg.write_file(server, table, {("id", 1): [2]}, file_path=absent)
    reply = iceberg.commit(server, "unchecked", iceberg.snapshot_adding(table, [file]))
    assert reply.status_code == 400 and "does not exist" in reply.text
    table.append(iceberg.plain_rows([3]))
    assert iceberg.ids(table) == [1, 3]


def test_no_lock_keeps_a_dropped_table_that_cannot_come_back(server):
    fill(server, "gutted", [{"id": 1}])
    (path,) = iceberg.data_paths(load(server, "gutted"))
    server.catalog().drop_table("default.gutted")
    server.s3().delete_object(Bucket="warehouse", Key=path.split("/", 3)[3])
    refused = server.cli("topic", "lock", "gutted", "--hold", "on", check=False)
    assert "purge the dropped table default.gutted first" in problem_of(refused)
    server.admin("POST", "tables/default/gutted/purge", {})
    server.admin("POST", "topics/gutted/lock", HOLD)
    send(server, "gutted", [{"id": 2}])
    assert iceberg.sql_ids(server, "gutted") == [2]
    assert server.admin("GET", "tables/default/gutted")["lock"] == HOLD
    assert len(replay(server, "gutted")) == 2


def test_archive_layout_tiering_and_repair_go_on(start_server, tmp_path):
    disks = [tmp_path / f"cold-{number}" for number in range(3)]
    settings = {"pool.cold.disks": ",".join(map(str, disks)), "pool.cold.redundancy": "ec:2+1"}
    settings |= {"pool.cold.after.ms": "0", "brain.enable": "false", "brain.cpu.percent": "100"}
    server = start_server(settings)
    rng = random.Random(1)
    events = [{"id": n, "user": n % 100, "noise": rng.randbytes(40).hex()} for n in range(3000)]
    server.create_topic("archived", settings={"archive.after.ms": "0", "retention.ms": "-1"})
    fill(server, "laid")
    for topic in ("archived", "laid"):
        server.admin("POST", f"topics/{topic}/lock", HOLD)
        send(server, topic, events)
    records = {topic: replay(server, topic) for topic in ("archived", "laid")}
    wait_until(lambda: server.describe("archived")["offsets"][0]["log_start"] == 3000, "an archive")

    convert(server, "laid")
    server.sql("ALTER TABLE laid SET TBLPROPERTIES ('layout.min-file-size-bytes' = '2000')")
    workload = [{"type": "lt", "term": "user", "value": user} for user in (25, 50, 75)]
    report = server.admin("POST", "tables/default/laid/optimize", {"workload": workload})
    assert report["layout"]["files_added"] > 1
    server.await_only_parquet("laid")

    hot, cold = pool(server, "repair")["pools"]
    assert hot["data_bytes"] < cold["data_bytes"]
    wipe(disks[0])
    assert pool(server, "replace-disk", disks[0])["problems"] == []
    wipe(disks[1])
    for topic, before in records.items():
        assert replay(server, topic) == before and len(before) == 3000
        assert server.describe(topic)["lock"] == HOLD
    assert iceberg.sql_ids(server, "laid") == list(range(3000))
