"""The Iceberg REST catalog and the tables' metadata, as PyIceberg reads them."""

import pytest
import requests
from pyiceberg import exceptions
from pyiceberg.expressions import EqualTo, GreaterThanOrEqual, LessThanOrEqual, StartsWith
from pyiceberg.table import StaticTable

from table_tools import fill, load, rows, send


def ids(scan):
    return sorted(scan.to_arrow()["id"].to_pylist())


def test_filters_find_their_rows_and_skip_other_files(server):
    def event(i):
        return {
            "id": i,
            "loss": -i / 4,
            "name": f"name{i:02}",
            "late": i >= 20,
            "at": f"2026-01-{i + 1:02}T00:00:00Z",
            "user": {"age": i * 2},
            "note": "x" if i == 15 else None,
        }

    fill(server, "t", *[[event(i) for i in range(start, start + 10)] for start in (0, 10, 20)])
    table = load(server, "t")
    for condition, expected, files in [
        ("id = 10", [10], 1),
        ("id > 9 and id <= 11", [10, 11], 1),
        ("id in (0, 29)", [0, 29], 2),
        ("id < 0", [], 0),
        ("loss = -2.5", [10], 1),
        ("loss >= 0", [0], 1),
        ("name = 'name19'", [19], 1),
        ("name like 'name2%'", range(20, 30), 1),
        ("late = true", range(20, 30), 1),
        ("at >= '2026-01-30T00:00:00+00:00'", [29], 1),
        ("user.age = 18", [9], 1),
        ("note is not null and id > 9", [15], 1),
        ("id is null", [], 0),
        ("_kafka_offset = 20", [20], 1),
    ]:
        scan = table.scan(condition)
        assert (ids(scan), len(list(scan.plan_files()))) == (list(expected), files), condition


def test_cut_bounds_still_hold_their_strings(server):
    last = "\U0010ffff"
    texts = ["", "a" * 16, "b" * 17, "c" * 5000, "é" * 40, "漢" * 15 + "😀😀", "d" * 15 + "\x7fz"]
    texts += ["e" * 15 + "\ud7ffz", "f" + last * 20, last * 20]
    fill(server, "t", *[[{"id": i, "s": text}] for i, text in enumerate(texts)])
    table = load(server, "t")
    for i, text in enumerate(texts):
        assert ids(table.scan(EqualTo("s", text))) == [i]
        assert len(list(table.scan(EqualTo("s", text)).plan_files())) <= 3
        assert i in ids(table.scan(GreaterThanOrEqual("s", text) & LessThanOrEqual("s", text)))
        assert i in ids(table.scan(StartsWith("s", text[:18])))
    statements = "".join(f"select id from t where s = '{text}';" for text in texts)
    assert server.sql(statements) == [{"id": i} for i in range(len(texts))]
    field_id = table.schema().find_field("s").field_id
    for task in table.scan().plan_files():
        for bounds in (task.file.lower_bounds, task.file.upper_bounds):
            assert len(bounds.get(field_id, b"").decode()) <= 16


def test_every_snapshot_of_a_long_history_can_be_read_after_a_restart(start_server):
    server = start_server({"brain.enable": "false"})  # or its compaction may add a snapshot
    commits = 35
    fill(server, "t", *[[{"id": i} | ({"late": i} if i > 20 else {})] for i in range(commits)])
    before = load(server, "t").metadata
    server.restart()
    table = load(server, "t")
    assert table.metadata == before
    snapshots = table.snapshots()
    assert [snapshot.sequence_number for snapshot in snapshots] == list(range(1, commits + 1))
    assert [s.parent_snapshot_id for s in snapshots[1:]] == [s.snapshot_id for s in snapshots[:-1]]
    for count in (1, 15, 16, 17, 32, commits):
        snapshot = snapshots[count - 1]
        scan = table.scan(snapshot_id=snapshot.snapshot_id)
        assert ids(scan) == list(range(count))
        assert ("late" in scan.projection().column_names) == (count > 21)
        assert len(snapshot.manifests(table.io)) == count // 16 + count % 16
        assert table.snapshot_as_of_timestamp(snapshot.timestamp_ms) == snapshot
    entries = [
        (entry.sequence_number, entry.snapshot_id)
        for manifest in snapshots[-1].manifests(table.io)
        for entry in manifest.fetch_manifest_entry(table.io)
    ]
    assert sorted(entries) == [(s.sequence_number, s.snapshot_id) for s in snapshots]


def test_old_metadata_files_go_and_the_listed_ones_stay(server):
    fill(server, "t")
    for i in range(14):
        send(server, "t", [{"id": i}])
        table = load(server, "t")
    listed = [entry.metadata_file for entry in table.metadata.metadata_log]
    stored = [item["Key"] for item in server.s3().list_objects_v2(Bucket="warehouse")["Contents"]]
    assert len(listed) == 10
    assert {f"s3://warehouse/{key}" for key in stored if key.endswith(".json")} == {
        *listed,
        table.metadata_location,
    }
    static = StaticTable.from_metadata(table.metadata_location, table.io.properties)
    assert ids(static.scan()) == list(range(14))


def test_inspection_tables(server):
    fill(server, "t", [{"id": 1}, {"id": 5}, {}], [{"id": 9}])
    inspect = load(server, "t").inspect
    files = sorted(inspect.files().to_pylist(), key=lambda file: file["file_path"])
    assert [file["record_count"] for file in files] == [3, 1]
    assert sum(file["file_size_in_bytes"] for file in files) == server.describe("t")["table_bytes"]
    metrics = files[0]["readable_metrics"]["id"]
    assert (metrics["value_count"], metrics["null_value_count"]) == (3, 1)
    assert (metrics["lower_bound"], metrics["upper_bound"]) == (1, 5)
    assert inspect.snapshots()["operation"].to_pylist() == ["append", "append"]
    assert dict(inspect.snapshots()["summary"].to_pylist()[1])["total-records"] == "4"
    assert sum(inspect.partitions()["record_count"].to_pylist()) == 4
    assert inspect.manifests()["added_data_files_count"].to_pylist() == [1, 1]
    assert inspect.entries()["status"].to_pylist() == [1, 1]
    assert inspect.history()["is_current_ancestor"].to_pylist() == [True, True]
    assert inspect.refs()["name"].to_pylist() == ["main"]


def test_listing_and_missing_things(server):
    catalog = server.catalog()
    assert catalog.list_namespaces() == [("default",)]
    server.create_table_topic("t")
    server.create_table_topic("u", settings={"table.name": "logs.u"})
    assert catalog.list_namespaces() == [("default",), ("logs",)]
    assert catalog.list_namespaces("logs") == []
    assert catalog.list_tables("logs") == [("logs", "u")]
    assert catalog.load_namespace_properties("logs") == {}
    assert catalog.table_exists("default.t") and not catalog.table_exists("default.u")
    assert catalog.namespace_exists("logs") and not catalog.namespace_exists("log")
    assert load(server, "t").current_snapshot() is None and rows(server, "t") == []
    with pytest.raises(exceptions.NoSuchTableError):
        catalog.load_table("default.missing")
    with pytest.raises(exceptions.NoSuchNamespaceError):
        catalog.list_tables("missing")
    for path, kind in [
        ("missing", "NoSuchNamespaceException"),
        ("default%1Fbelow/tables", "NoSuchNamespaceException"),
        ("default%00t/tables", "NoSuchNamespaceException"),
        ("n" * 5000, "NoSuchNamespaceException"),
        ("default/tables/t%00", "NoSuchTableException"),
        ("default/tables/%ff%2F", "NoSuchTableException"),
        ("default/tables/" + "t" * 5000, "NoSuchTableException"),
    ]:
        reply = requests.get(f"{server.url}/v1/namespaces/{path}", timeout=60)
        error = reply.json()["error"]
        assert (reply.status_code, error["code"], error["type"]) == (404, 404, kind), path
