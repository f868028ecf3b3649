"""Scan planning, checked against PyIceberg's reading of the same manifests."""

import json
from datetime import date, datetime, time
from decimal import Decimal
from uuid import UUID

import pytest
from pyiceberg.catalog import load_catalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.transforms import parse_transform
from pyiceberg.typedef import Record
from pyiceberg.utils import datetime as units

import every_type
from iceberg_tools import (
    add_files,
    create,
    data_paths,
    ids,
    outcome,
    plain_rows,
    plan,
    position_deletes,
    rest,
    write_file,
)

PARTITIONINGS = {
    "identity": [name for name in every_type.PRIMITIVES if name != "uid"],
    "bucket[7]": [
        "small",
        "big",
        "price",
        "day",
        "clock",
        "wall",
        "moment",
        "text",
        "uid",
        "bytes",
    ],
    "truncate[3]": ["big", "price", "text", "bytes"],
    "year": ["day", "moment"],
    "month": ["day", "wall"],
    "day": ["day", "moment"],
    "hour": ["wall", "moment"],
}


def as_json(value):
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, date | datetime | time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return f"{value:f}"
    return str(value) if isinstance(value, UUID) else "-Infinity" if value == -1e999 else value


@pytest.mark.parametrize("transform", PARTITIONINGS)
def test_partitions_of_every_transform_and_type(server, transform):
    """Both writers must agree on each row's partition, and a filter must find just that one."""
    table = server.catalog().create_table("default.t", every_type.SCHEMA)
    with table.update_spec() as spec:
        for name in PARTITIONINGS[transform]:
            spec.add_field(name, parse_transform(transform), f"{name}_part")
    server.sql(f"INSERT INTO t {every_type.sql_rows(0)}")
    server.sql(f"INSERT INTO t {every_type.sql_rows(3)}")
    server.sql("DELETE FROM t WHERE id >= 3")
    rows = {name: values for name, _, _, values, _ in every_type.COLUMNS}
    tasks = sorted(table.refresh().scan().plan_files(), key=lambda task: task.file.lower_bounds[1])
    assert table.scan().to_arrow().sort_by("id").to_pylist() == every_type.expected_rows(1)
    for position, field in enumerate(table.spec().fields):
        source = table.schema().find_field(field.source_id)
        for task, value in zip(tasks, [*rows[source.name], None], strict=True):
            wanted = {"type": "is-null", "term": source.name}
            if value is not None:
                wanted |= {"type": "eq", "value": as_json(value)}
            found = plan(server, "t", filter=wanted)["files"]
            assert [file["path"] for file in found] == [task.file.file_path], wanted
            if transform != "identity":
                expected = field.transform.transform(source.field_type)(as_iceberg(value))
                assert task.file.partition[position] == expected, (field, value)


def as_iceberg(value):
    if isinstance(value, datetime):
        return units.datetime_to_micros(value)
    if isinstance(value, date):
        return units.date_to_days(value)
    return units.time_to_micros(value) if isinstance(value, time) else value


def test_a_plan_says_what_is_covered_and_skipped(server):
    table = create(server, "t", [1, 2], [3, None], [5, 6])
    sizes = [file["bytes"] for file in plan(server, "t")["files"]]

    def verdicts(kind, value=None, negate=False):
        wanted = {"type": kind, "term": "id", "value": value, "values": value}
        found = plan(server, "t", filter={"type": "not", "child": wanted} if negate else wanted)
        assert found["skipped-files"] == 3 - len(found["files"])
        assert found["skipped-bytes"] == sum(sizes) - sum(f["bytes"] for f in found["files"])
        return [file.get("covered", False) for file in found["files"]]

    assert verdicts("lt", 3) == verdicts("gt-eq", 3, negate=True) == [True]
    assert verdicts("gt", 1) == [False, False, True]
    assert verdicts("in", [4, 7]) == []
    assert verdicts("not-in", [4, 7]) == verdicts("not-null") == [True, False, True]
    assert verdicts("resembles", 1) == verdicts("eq", "one", negate=True) == [False] * 3
    assert table.current_snapshot().snapshot_id == plan(server, "t")["snapshot-id"]


@pytest.mark.parametrize("ref", ["main", "work"])
def test_pages_show_one_state_whatever_is_committed_meanwhile(server, ref):
    table = create(server, "t", [1], [2], [3])
    table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "work").commit()
    add_files(server, table, position_deletes(server, table, data_paths(table)[0], [0]))
    table.refresh().append(plain_rows([4]), branch=ref)
    whole = plan(server, "t", ref=ref)
    paged, token = [], {}
    while token is not None:
        page = plan(server, "t", ref=ref, **{"page-size": 1}, **token)
        paged += page["files"]
        server.sql("DELETE FROM t; INSERT INTO t VALUES (9, 'z')")
        token = {"page-token": page["next-page-token"]} if "next-page-token" in page else None
    assert paged == whole["files"] and len(paged) == 4
    assert page["skipped-files"] == 0


def test_pyiceberg_plans_on_the_server(server):
    table = create(server, "t", [1, 2], [3, 4], [5])
    first = table.snapshots()[0].snapshot_id
    (path,) = [task.file.file_path for task in table.scan("id = 3").plan_files()]
    add_files(server, table, position_deletes(server, table, path, [0]))
    options = {"rest-scan-planning-enabled": "true"}
    remote = load_catalog("remote", type="rest", uri=server.url, **options).load_table("default.t")
    assert remote.catalog.supports_server_side_planning()
    assert ids(remote) == [1, 2, 4, 5]
    assert ids(remote, row_filter="id > 1 and id < 5") == [2, 4]
    assert ids(remote, snapshot_id=first) == [1, 2]
    assert len(list(remote.scan("id >= 4").plan_files())) == 2


def test_rest_plans_come_in_tasks_and_can_be_incremental(server):
    table = create(server, "t", [1], **{"commit.check-files": "false"})
    start = table.current_snapshot().snapshot_id
    with table.transaction() as change, change.update_snapshot().fast_append() as append:
        for number in range(2001):
            entry = {"file_path": f"file:/{number}", "record_count": 1, "file_size_in_bytes": 1}
            entry |= {"content": DataFileContent.DATA, "file_format": FileFormat.PARQUET}
            append.append_data_file(DataFile.from_args(partition=Record(), **entry))
    add_files(server, table, write_file(server, table, {("id", 1): [2]}))  # an overwrite
    end = table.refresh().current_snapshot().snapshot_id

    def planned(request):
        pages = [rest(server, "POST", "namespaces/default/tables/t/plan", request).json()]
        assert pages[0]["status"] == "completed"
        for page in pages:
            for task in page.get("plan-tasks", []):
                reply = rest(
                    server, "POST", "namespaces/default/tables/t/tasks", {"plan-task": task}
                )
                pages.append(reply.json())
        assert len(pages) == 2
        return [task["data-file"] for page in pages for task in page["file-scan-tasks"]]

    files = planned({"stats-fields": ["id"]})
    assert sorted(file["file-path"] for file in files) == sorted(data_paths(table))
    assert files[0]["lower-bounds"] == {"keys": [1], "values": ["0100000000000000"]}
    appended = planned({"start-snapshot-id": start, "end-snapshot-id": end})
    assert sorted(f["file-path"] for f in appended) == sorted(f"file:/{n}" for n in range(2001))
    for path, request in [
        ("plan", {"snapshot-id": 5}),
        ("plan", {"start-snapshot-id": end, "end-snapshot-id": start}),
        ("tasks", {"plan-task": json.dumps({"position": "zz"})}),
    ]:
        reply = rest(server, "POST", f"namespaces/default/tables/t/{path}", request)
        assert outcome(reply) == (400, "BadRequestException")
