"""Compaction leaves fewer files and the same rows, whoever wrote them."""

import datetime
import random
import threading
from decimal import Decimal

import pyarrow
import pyarrow.parquet
import pytest
import requests
from pyiceberg.conversions import to_bytes
from pyiceberg.expressions import EqualTo, GreaterThanOrEqual, IsNaN
from pyiceberg.types import DecimalType, DoubleType, LongType, StringType

import odd_records
from engine_tools import COLUMNS, SAMPLES, cast, commit_deletes, with_ids
from harness import wait_until
from sql_tools import live_files, objects_of, results, shared_server, values
from table_tools import assert_replays, convert, fill, load, read_files, send, send_records

lake = pytest.fixture(scope="module")(shared_server)

POSITION_IDS = [2147483546, 2147483545]


def optimize(server, name):
    return server.admin("POST", f"tables/default/{name}/optimize", {})


def counts(report):
    return report["files_removed"], report["files_added"]


def create(server, name, schema, **properties):
    return server.catalog().create_table(f"default.{name}", schema, properties=properties)


def listed(table, **options):
    return sorted(table.refresh().scan(**options).to_arrow().to_pylist(), key=lambda r: r["n"])


def test_every_type_keeps_its_values_and_bounds(lake):
    flat = ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())
    required = flat.replace(", c", " not null, c")
    nested = f"s struct<{required}>, l list<struct<{flat}>>, m map<string, struct<{flat}>>"
    inserts = ["insert into kinds (n, l, m) values (2, [], map {})"]
    for n in range(2):
        texts = {name: cast(kind, SAMPLES[kind][n][0]) for name, kind in COLUMNS.items()}
        packed = "{" + ", ".join(f"{name}: {text}" for name, text in texts.items()) + "}"
        row = f"{n}, {', '.join(texts.values())}, {packed}, [{packed}, null], map {{'k': {packed}}}"
        inserts.append(f"insert into kinds values ({row})")
    everything = "select t::varchar from kinds t order by n"
    *_, seen = results(lake, f"create table kinds (n int, {flat}, {nested})", *inserts, everything)
    table = load(lake, "kinds")
    before, snapshot = listed(table), table.current_snapshot()

    (report,) = objects_of(lake, "table", "optimize", "kinds")
    assert counts(report) == (3, 1)
    assert listed(table) == before == listed(table, snapshot_id=snapshot.snapshot_id)
    assert table.current_snapshot().summary.operation.value == "replace"
    assert results(lake, everything) == [seen]
    (task,) = table.scan().plan_files()
    file = task.file
    for name, kind in COLUMNS.items():
        field = table.schema().find_field(name)
        bounds = sorted(value for _, value in SAMPLES[kind])
        found = [file.lower_bounds[field.field_id], file.upper_bounds[field.field_id]]
        assert found == [to_bytes(field.field_type, bound) for bound in bounds], kind
        assert (file.value_counts[field.field_id], file.null_value_counts[field.field_id]) == (3, 1)
    assert task.file.record_count == 3 and counts(optimize(lake, "kinds")) == (0, 0)


def test_evolved_schemas(lake):
    inner = pyarrow.struct([("a", pyarrow.int32()), ("b", pyarrow.list_(pyarrow.string()))])
    schema = pyarrow.schema(
        [
            pyarrow.field("n", pyarrow.int32(), nullable=False),
            ("f", pyarrow.float32()),
            ("d", pyarrow.decimal128(5, 2)),
            ("s", inner),
            ("l", pyarrow.list_(inner)),
            ("m", pyarrow.map_(pyarrow.string(), inner)),
        ]
    )
    table = create(lake, "evolved", schema)
    inners = [{"a": 1, "b": ["x", None, "y"]}, None, {"a": None, "b": []}, {"a": 2, "b": None}]
    first = [
        {"n": n, "f": f, "d": Decimal("-1.25"), "s": s, "l": inners[:n], "m": [("k", s)] * (n > 0)}
        for n, (f, s) in enumerate(zip([0.1, None, -0.0, float("inf")], inners, strict=True))
    ]
    table.append(pyarrow.Table.from_pylist(first, schema))
    with table.update_schema() as change:
        change.update_column("n", LongType(), required=False)
        change.update_column("f", DoubleType())
        change.update_column("d", DecimalType(30, 2))
        change.delete_column("s.a").delete_column("l.a").rename_column("m.value.a", "z")
    with table.update_schema() as change:
        for path in [("s", "a"), ("l", "a"), ("m", "new"), ("top",)]:
            change.add_column(path, StringType())
        change.move_first("top")
    later = [{"n": 9, "d": Decimal(10**25), "s": {"a": "again"}, "l": [{"a": "too"}], "m": []}]
    table.append(pyarrow.Table.from_pylist(later, table.schema().as_arrow()))

    everything = "select t::varchar from evolved t order by n"
    before, seen = listed(table), lake.sql(everything)
    assert counts(optimize(lake, "evolved")) == (2, 1)
    assert listed(table) == before and lake.sql(everything) == seen
    assert before[0]["s"] == {"b": ["x", None, "y"], "a": None}
    assert listed(table, row_filter=EqualTo("d", "-1.25")) == before[:4]


def test_partitions_specs_and_the_target_size(lake):
    rng = random.Random(3)
    schema = pyarrow.schema([("n", "int64"), ("p", "string"), ("x", "float64"), ("b", "binary")])
    table = create(lake, "packed", schema, **{"write.target-file-size-bytes": "100000"})
    for n in range(9):
        if n == 7:
            with table.update_spec() as change:
                change.add_identity("p")
        rows = [{"n": 2 * n + i, "p": p, "b": rng.randbytes(14000)} for i, p in enumerate("ab")]
        table.append(pyarrow.Table.from_pylist(rows, schema))
    table.append(pyarrow.Table.from_pylist([{"n": 99, "p": "a", "x": float("nan")}], schema))
    before = listed(table)
    assert counts(optimize(lake, "packed")) == (6 + 3 + 2, 2 + 1 + 1)
    assert listed(table)[:-1] == before[:-1]
    files = [task.file for task in table.scan().plan_files()]
    assert max(file.file_size_in_bytes for file in files) <= 100000
    assert sorted((file.spec_id, file.record_count) for file in files) == [
        *[(0, 2), (0, 6), (0, 6)],
        *[(1, 2), (1, 3)],
    ]
    assert [row["n"] for row in listed(table, row_filter=IsNaN("x"))] == [99]
    assert len(listed(table, row_filter=EqualTo("p", "b"))) == 9


def test_imported_files_of_many_row_groups_and_older_forms(lake):
    start = datetime.datetime(1969, 12, 31)
    rows = pyarrow.table(
        {
            "n": range(30000),
            "t": [start + datetime.timedelta(seconds=7 * n) for n in range(30000)],
            "l": [None if n % 7 == 0 else list(range(n % 5)) for n in range(30000)],
            "d": [Decimal(n - 9).scaleb(-2) for n in range(30000)],
        }
    )
    table = create(lake, "imported", rows.schema)
    paths = [f"s3://warehouse/imported/{name}.parquet" for name in "abc"]
    forms = [
        {"row_group_size": 1500, "compression": "gzip", "data_page_version": "2.0"},
        {"store_decimal_as_integer": True, "data_page_size": 512, "compression": "none"},
        {"coerce_timestamps": "ms", "store_schema": False},
    ]
    for i, (path, form) in enumerate(zip(paths, forms, strict=True)):
        with table.io.new_output(path).create() as output:
            pyarrow.parquet.write_table(rows.slice(10000 * i, 10000), output, **form)
    table.add_files(paths)
    assert counts(optimize(lake, "imported")) == (3, 1)
    assert listed(table) == rows.to_pylist()
    assert len(listed(table, row_filter=GreaterThanOrEqual("n", 29999))) == 1


def test_delete_files_are_folded_in(lake):
    insert = "insert into folded select i, i % 10, 'v' || (i % 3) from range({}, {}) r(i)"
    results(lake, "create table folded (n long, k int, v string)", insert.format(0, 10000))
    (first,) = live_files(lake, "folded")
    lake.sql(insert.format(10000, 10020))
    table = load(lake, "folded")
    positions = [0, 15, 16, 4095, 9999, 50000]
    commit_deletes(table, with_ids({"file_path": [first] * 6, "pos": positions}, POSITION_IDS))
    sevens = pyarrow.array([7, None], "int32")
    commit_deletes(table, with_ids({"k": sevens}, [2]), [2])
    results(lake, "alter table folded alter column k type long", insert.format(10020, 10040))
    commit_deletes(table, with_ids({"k": [1], "v": ["v1"]}, [2, 3]), [2, 3])
    lake.sql("alter table folded drop column v")

    assert counts(optimize(lake, "folded")) == (3, 1)
    assert [row["n"] for row in listed(table)] == [
        n
        for n in range(10040)
        if n not in positions and (n % 10 != 7 or n >= 10020) and (n % 10, n % 3) != (1, 1)
    ]
    assert table.current_snapshot().summary["total-delete-files"] == "0"

    commit_deletes(table, with_ids({"k": list(range(10))}, [2]), [2])
    assert counts(optimize(lake, "folded")) == (1, 0) and listed(table) == []


def test_a_topics_files_replay_exactly_from_one_copy(lake):
    rng = random.Random(4)
    lake.create_table_topic("odd", 3)
    for count in (3, 30, 300, 1, 100):
        send_records(lake, "odd", [odd_records.record(rng, 3) for _ in range(count)])
        convert(lake, "odd")

    def everything():
        messages = lake.read_all("odd")
        records = [(m.offset(), m.timestamp(), m.key(), m.headers(), m.value()) for m in messages]
        return records, lake.sql("from odd order by _kafka_partition, _kafka_offset")

    lake.await_only_parquet("odd")
    before = everything()
    assert optimize(lake, "odd")["rows"] == 434
    lake.restart()
    assert everything() == before
    assert lake.describe("odd")["held_files"] == len(live_files(lake, "odd")) <= 2


def test_dropped_columns_are_carried_for_replay(lake):
    sent = [{"a": 1, "s": {"x": 1.5, "y": [{"p": 1, "q": "2"}]}, "gone": {"l": ["z"]}}]
    fill(lake, "carried", sent)
    with load(lake, "carried").update_schema() as change:
        change.delete_column("a").delete_column("gone").delete_column("s.y.p")
        change.rename_column("s.x", "renamed")
    for value in ({"a": "text", "s": {"x": 2.5, "y": [{"p": True}]}}, {"b": 1}):
        sent.append(value)
        send(lake, "carried", [value])
        everything = "select a, s.renamed, s.y[1].p, s.y[1].q from carried order by _kafka_offset"
        before = lake.sql(everything)
        assert counts(optimize(lake, "carried")) == (2, 1)
        assert lake.sql(everything) == before
        assert_replays(lake, "carried", sent)
    assert values(before)[:2] == [(None, 1.5, None, "2"), ("text", 2.5, True, None)]
    assert load(lake, "carried").scan().to_arrow()["a"].to_pylist() == [None, "text", None]
    assert lake.describe("carried")["held_files"] == 1


def test_compaction_and_ingestion_do_not_hinder_each_other(lake):
    lake.create_table_topic("busy", settings={"table.freshness.records": "1"})
    sent, done = [], threading.Event()
    producer = lake.producer(linger_ms=0)

    def produce():
        while not done.is_set():
            sent.append(f'{{"n": {len(sent)}, "k{len(sent) // 50}": 1.50}}')
            producer.produce("busy", sent[-1])
            producer.flush(60)
            done.wait(0.005)

    thread = threading.Thread(target=produce)
    thread.start()
    try:
        for _ in range(5):
            wait_until(lambda: optimize(lake, "busy")["files_added"], "a rewrite")
    finally:
        done.set()
        thread.join()
    assert_replays(lake, "busy", sent)
    assert read_files(lake, "busy")["n"].to_pylist() == list(range(len(sent)))


def test_the_background_goes_by_a_threshold(lake):
    for name, least in [("left", 0), ("used", 5), ("tended", 5)]:
        threshold = f"'compaction.min-input-files' = '{least}'"
        lake.sql(f"create table {name}_t (n int) tblproperties ({threshold})")
        if name == "used":
            url = f"{lake.url}/v1/namespaces/default/tables/used_t"
            requests.get(url, headers={"X-Client-Version": "Apache Iceberg 1.11.0"}, timeout=60)
        results(lake, *(f"insert into {name}_t values ({n})" for n in range(5)))
    wait_until(lambda: len(live_files(lake, "tended_t")) == 1, "background compaction")
    assert [row["n"] for row in listed(load(lake, "tended_t"))] == list(range(5))
    assert len(live_files(lake, "left_t")) == len(live_files(lake, "used_t")) == 5
