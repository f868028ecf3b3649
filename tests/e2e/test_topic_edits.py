"""Whatever is done to a topic's table, consumers get the original bytes and conversion goes on."""

import json
import random

import pytest
from pyiceberg import types as kinds
from pyiceberg.transforms import HourTransform

from engine_tools import commit_deletes, with_ids
from harness import wait_until
from s3_tools import bytes_on_disk, failure
from sql_tools import live_files, results, shared_server, values
from table_tools import assert_replays, convert, fill, load, rows, send, types

lake = pytest.fixture(scope="module")(shared_server)

MIB = 1 << 20
RNG = random.Random(5)
FILES = [
    [
        f'{{"n": {n}, "price": 1.50,"noise":"{RNG.randbytes(2000).hex()}"}}'
        for n in range(at, at + 500)
    ]
    for at in range(0, 4000, 500)
]
SENT = [value for file in FILES for value in file]


def edit_rows(server):
    results(
        server,
        "update t set price = 2, noise = null where n < 3500",
        "delete from t where n >= 3500 or n % 2 = 0",
    )
    assert values(server.sql("select count(*), sum(price) from t")) == [(1750, 3500)]


def fold_deletes(server):
    table = load(server, "t")
    day = next(iter(table.scan().plan_files())).file.partition[0]
    commit_deletes(table, all_but_first_rows(server), partition=[day])
    server.admin("POST", "tables/default/t/optimize", {})
    assert values(server.sql("select count(*) from t")) == [(8,)]


def all_but_first_rows(server):
    places = [(path, row) for path in sorted(live_files(server, "t")) for row in range(1, 500)]
    columns = dict(zip(("file_path", "pos"), zip(*places, strict=True), strict=True))
    return with_ids(columns, [2147483546, 2147483545])


def rewrite_and_clean_up(server):
    """Like an engine: replaces the files, expires the snapshots, and deletes the old files."""
    table, s3 = load(server, "t"), server.s3()
    old = [
        {"Bucket": "warehouse", "Key": path.split("/", 3)[3]} for path in live_files(server, "t")
    ]
    assert failure(s3.delete_object, **old[0]) == (403, "AccessDenied")
    with table.update_spec() as change:
        change.remove_field("_ingested_day")
    table.overwrite(table.scan(limit=1).to_arrow())
    assert failure(s3.put_object, **old[0]) == (403, "AccessDenied")
    past = [snapshot.snapshot_id for snapshot in table.snapshots()[:-1]]
    table.maintenance.expire_snapshots().by_ids(past).commit()
    for key in old:
        s3.delete_object(**key)


def drop(server):
    server.sql("drop table t")


def purge(server):
    server.sql("drop table t purge")


@pytest.mark.parametrize("edit", [edit_rows, fold_deletes, rewrite_and_clean_up, drop, purge])
def test_consumers_get_the_original_bytes_until_retention_frees_them(server, edit):
    fill(server, "t", *FILES)
    if edit is edit_rows:
        server.admin("POST", "tables/default/t/optimize", {})
    server.await_only_parquet("t")
    size = server.describe("t")["table_bytes"]
    with load(server, "t").transaction() as change:
        brief = {"table.drop.retention.ms": "0", "table.snapshot.retention.ms": "0"}
        change.set_properties(brief if edit is not rewrite_and_clean_up else {})
    edit(server)

    def stored():
        listing = server.s3().list_objects_v2(Bucket="warehouse").get("Contents", [])
        return sum(item["Size"] for item in listing)

    wait_until(lambda: stored() < MIB, "the table to let go")
    server.restart()
    assert [message.value().decode() for message in server.read_all("t")] == SENT
    assert bytes_on_disk(server.data_dir) > 0.9 * size > 6 * MIB
    server.admin("PATCH", "topics/t", {"settings": {"retention.ms": "1"}})
    wait_until(lambda: bytes_on_disk(server.data_dir) < 3 * MIB, "the space to return")


def test_columns_that_users_add(lake):
    first = {"n": 1, "s": {"x": 1}, "l": [{"x": 1}]}
    fill(lake, "added", [first])
    others = [
        kinds.IntegerType(),
        kinds.FloatType(),
        kinds.DecimalType(9, 2),
        kinds.DecimalType(30, 2),
        kinds.DateType(),
        kinds.TimeType(),
        kinds.TimestampType(),
        kinds.UUIDType(),
        kinds.FixedType(3),
        kinds.BinaryType(),
        kinds.MapType(901, kinds.StringType(), 902, kinds.LongType(), False),
        kinds.ListType(903, kinds.DateType(), False),
    ]
    with load(lake, "added").update_schema() as change:
        for i, kind in enumerate(others):
            for parent in ((), ("s",), ("l",)):
                change.add_column((*parent, f"c{i}"), kind)
        change.add_column("note", kinds.StringType())
        change.move_first("_kafka_offset").move_first("note")
    sent = [first]
    for cell in (None, 5, [None], {"k": 1}):
        cells = {f"c{i}": cell for i in range(len(others))}
        sent.append({"n": 2, "note": "fits", "s": cells, "l": [cells, {}], **cells})
    send(lake, "added", sent[1:])
    assert_replays(lake, "added", sent)
    statement = "select note, c0, s.c2::int, c4__long, l[1].c7__long, s.c10['k'] from added"
    before = lake.sql(statement + " order by _kafka_offset")
    assert values(before) == [
        (None,) * 6,
        ("fits", None, None, None, None, None),
        ("fits", 5, 5, 5, 5, None),
        ("fits", None, None, None, None, None),
        ("fits", None, None, None, None, 1),
    ]
    assert lake.admin("POST", "tables/default/added/optimize", {})["files_removed"] == 2
    assert lake.sql(statement + " order by _kafka_offset") == before
    assert load(lake, "added").scan().to_arrow().num_rows == 5
    assert_replays(lake, "added", sent)


def test_renamed_reordered_and_dropped_columns(lake):
    sent = [{"old": 1, "p": 1, "gone": 1}, {"p": "text"}]
    fill(lake, "moved", sent)
    with load(lake, "moved").update_schema() as change:
        change.rename_column("old", "new").move_first("p__string").delete_column("gone")
    later = [{"old": 2, "p": 2}, {"new": 3, "gone": "back"}, {"old": 4, "new": 5}, {"new": "x"}]
    send(lake, "moved", later)
    assert_replays(lake, "moved", sent + later)
    assert rows(lake, "moved") == [
        {"new": 1, "p": 1},
        {"p__string": "text"},
        {"new": 2, "p": 2},
        {"new": 3, "gone": "back"},
        {"new": 4, "_extra": json.dumps({"new": 5}, separators=(",", ":"))},
        {"old__string": "x"},
    ]
    assert types(lake, "moved")["gone"] == "string"
    assert any("values of p do not fit" in text for text in lake.describe("moved")["warnings"])


def test_a_new_partitioning(lake):
    fill(lake, "hourly", [{"n": 1}])
    with load(lake, "hourly").update_spec() as change:
        change.remove_field("_ingested_day").add_field("_ingested", HourTransform())
    send(lake, "hourly", [{"n": 2}])
    convert(lake, "hourly")
    assert sorted(task.file.spec_id for task in load(lake, "hourly").scan().plan_files()) == [0, 1]
    assert_replays(lake, "hourly", [{"n": 1}, {"n": 2}])
