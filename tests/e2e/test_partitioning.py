"""table.partition.by, checked against PyIceberg's transforms."""

import random
from datetime import UTC, datetime, timedelta
from uuid import UUID

import pyarrow.parquet
import pytest
from pyiceberg.partitioning import partition_record_value

from sql_tools import shared_server
from table_tools import (
    assert_replays,
    convert,
    encode,
    fill,
    load,
    send,
    send_records,
)

lake = pytest.fixture(scope="module")(shared_server)

SCHEMA = "ts timestamptz, local timestamp, d date, t time, i int, small decimal(9,2), "
SCHEMA += "big decimal(30,2), id uuid, bin binary, f float"


def sample(rng):
    when = datetime(1969, 12, 31, 22, tzinfo=UTC) + timedelta(hours=rng.choice([0, 1, 2, 900]))
    value = {
        "ts": when.isoformat(),
        "local": when.replace(tzinfo=None).isoformat(),
        "d": when.date().isoformat(),
        "t": when.time().isoformat(),
        "i": rng.choice([-11, -1, 0, 12]),
        "small": rng.choice([-1.28, 0.05, 300]),
        "big": rng.choice([-1.28, 10**25]),
        "id": str(UUID(int=rng.randrange(3))),
        "bin": rng.choice(["", "/wAB"]),
        "f": rng.choice([0.5, -2]),
        "ok": rng.random() < 0.5,
        "geo": {"province": rng.choice(["河北省", "a/b=c", ""])},
        "n": rng.choice([-(2**40), 5]),
    }
    return {key: cell for key, cell in value.items() if rng.random() < 0.9}


def assert_rows_are_in_their_partitions(server, name):
    """Returns the files."""
    table = load(server, name)
    files = [task.file for task in table.scan().plan_files()]
    for file in files:
        with table.io.new_input(file.file_path).open() as stream:
            found = pyarrow.parquet.read_table(stream).to_pylist()
        for at, field in enumerate(table.specs()[file.spec_id].fields):
            transform = field.transform.transform(table.schema().find_type(field.source_id))
            for cell in found:
                for part in table.schema().find_column_name(field.source_id).split("."):
                    cell = cell and cell[part]
                wanted = transform(partition_record_value(field, cell, table.schema()))
                assert normal(file.partition[at]) == normal(wanted), (field, cell)
    return files


def normal(value):
    return (
        UUID(value).bytes
        if isinstance(value, str) and len(value) == 36
        else getattr(value, "bytes", value)
    )


SPECS = [
    "hour(ts), geo.province",
    "YEARS(local), month(d), void(i), ok",
    "day(d), bucket(4, ts), bucket[3](t), truncate(i, 10)",
    "truncate(50, small), big, truncate(2, geo.province)",
    "bucket(5, small), bucket(5, big), bucket(2, id)",
    "bucket(7, n), bucket(3, geo.province), truncate(1, bin)",
    "(f, identity(d), _kafka_partition)",
    "none",
]


def test_every_transform(lake):
    rng, sent = random.Random(1), {}
    for n, spec in enumerate(SPECS):
        name = f"spec{n}"
        sent[name] = [sample(rng) for _ in range(60)] + ["no JSON"]
        fill(lake, name, sent[name], settings={"table.schema": SCHEMA, "table.partition.by": spec})
        files = assert_rows_are_in_their_partitions(lake, name)
        assert len({repr(file.partition) for file in files}) == len(files)
        assert sum(file.record_count for file in files) == 61
        fields = len(load(lake, name).spec().fields)
        assert (len(files) > 4 and fields >= 2) or (spec, len(files), fields) == ("none", 1, 0)
        assert lake.describe(name)["warnings"] == []
    for name, values in sent.items():
        assert_replays(lake, name, values)


def test_replay_merges_the_files_of_a_step_before_and_after_compaction(server):
    settings = {"table.partition.by": "province", "table.freshness.ms": "3600000"}
    server.create_table_topic("t", 3, settings)
    rng, sent = random.Random(2), {0: [], 1: [], 2: []}
    for step in range(3):
        records = [
            {
                "partition": n % 3,
                "value": encode({"province": f"p{rng.randrange(8 - step)}", "n": n}),
            }
            for n in range(6000)
        ]
        send_records(server, "t", records)
        convert(server, "t")
        for record in records:
            sent[record["partition"]].append(record["value"])
    server.await_only_parquet("t")
    for files in (8 + 7 + 6, 8):
        described = server.describe("t")
        assert described["table_files"] == described["held_files"] == files
        found = server.read_all("t")
        assert {p: [m.value() for m in found if m.partition() == p] for p in sent} == sent
        server.admin("POST", "tables/default/t/optimize", {})
        server.restart()
    assert len(list(load(server, "t").scan("province = 'p3'").plan_files())) == 1


def test_a_key_that_also_occurs_elsewhere_misplaces_no_row(lake):
    sent = [{"kind": "abc"[n % 3]} for n in range(300)]
    sent[101] = {"inner": {"kind": "a"}, "kind": "c"}
    sent[202] = '{"kind":"a","kind":"b"}'
    settings = {"table.schema": "kind string, inner.kind string", "table.partition.by": "kind"}
    fill(lake, "misled", sent, settings=settings)
    assert len(assert_rows_are_in_their_partitions(lake, "misled")) == 3
    assert_replays(lake, "misled", sent)


def test_partitioning_waits_for_its_columns(lake):
    sent = [{"a": 1}, {"a": 2, "user": 7, "ts": "soon"}, {"user": 8, "user_bucket_4": "clash"}]
    settings = {"table.partition.by": "bucket(4, user), day(ts)"}
    fill(lake, "waits", sent[:1], settings=settings)
    assert "not yet partitioned by user" in lake.describe("waits")["warnings"][0]
    for value in sent[1:]:
        send(lake, "waits", [value])
        convert(lake, "waits")
    assert [field.name for field in load(lake, "waits").spec().fields] == ["user_bucket_4"]
    [warning] = lake.describe("waits")["warnings"]
    assert "not partitioned by ts, as day does not suit a string" in warning
    assert sorted(file.spec_id for file in assert_rows_are_in_their_partitions(lake, "waits")) == [
        0,
        1,
        1,
    ]
    assert lake.sql("select max(user_bucket_4__2) c from waits") == [{"c": "clash"}]
    assert_replays(lake, "waits", sent)


def test_conversion_follows_a_partitioning_that_a_user_gives_the_table(lake):
    sent = [{"kind": kind} for kind in "abab"]
    fill(lake, "altered", sent[:1])
    lake.sql("alter table altered add partition field kind")
    send(lake, "altered", sent[1:])
    assert len(assert_rows_are_in_their_partitions(lake, "altered")) == 3
    assert_replays(lake, "altered", sent)


def test_a_column_with_very_many_values_shares_a_file_and_warns(lake):
    sent = [{"user": f"u{n}" if n % 4 else "busy"} for n in range(40000)] + [{"user": "x" * 9000}]
    fill(lake, "crowded", sent, settings={"table.partition.by": "user"})
    table = load(lake, "crowded")
    assert sorted(task.file.record_count for task in table.scan().plan_files()) == [10000, 30001]
    assert table.scan("user = 'u4001'").to_arrow().num_rows == 1
    counted = lake.cli("sql", "select count(*) from crowded where user in ('busy', 'u1')")
    assert b"10001" in counted.stdout
    for output in (counted.stderr, lake.cli("topic", "describe", "crowded").stdout):
        assert b"too many values" in output
    assert_replays(lake, "crowded", sent)


def test_a_backfill_of_many_days_gets_a_partition_for_each(lake):
    sent = [{"ts": 1500000000 + n * 86400 // 5} for n in range(1500)]
    fill(lake, "years", sent, settings={"table.time.column": "ts", "table.time.format": "epoch_s"})
    described = lake.describe("years")
    assert (described["table_files"], described["warnings"]) == (300, [])
    assert_replays(lake, "years", sent)
