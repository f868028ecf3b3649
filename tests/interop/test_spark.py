"""Spark reads topics' tables."""

import base64
import json
import random
import re
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from harness import GENERATOR, Server, wait_until
from jvm import JavaError
from spark_session import column, start_spark

OWN_COLUMNS = {"_kafka_partition", "_kafka_offset", "_kafka_timestamp", "_ingested", "_kafka_key"}
OWN_COLUMNS |= {"_kafka_headers", "_text", "_raw", "_error", "_extra"}
START = datetime(2026, 3, 31, tzinfo=UTC)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """LakeBrain would change the files and snapshots that tests count."""
    server = Server(tmp_path_factory.mktemp("server"), {"brain.enable": "false"}).start()
    yield server
    server.stop()


@pytest.fixture(scope="module")
def spark(server, tmp_path_factory):
    with start_spark(server, tmp_path_factory.mktemp("spark")) as program:
        yield program.ask


def commit(server, topic, values):
    """Produces the values, and has them converted."""
    lines = [value if isinstance(value, bytes) else json.dumps(value).encode() for value in values]
    server.cli("produce", topic, input=b"\n".join(lines) + b"\n")

    def is_converted():
        server.catalog().load_table(f"default.{topic}")
        return server.describe(topic)["lag"] == 0

    wait_until(is_converted, f"{topic} to be converted")


def fields(spark, table):
    """The columns that come from the values, by `SELECT *`."""
    rows = spark(f"SELECT * FROM {table} ORDER BY _kafka_offset")
    assert [row["_kafka_offset"] for row in rows] == list(range(len(rows)))
    return [{name: row[name] for name in row.keys() - OWN_COLUMNS} for row in rows]


def spell(time):
    return time.strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def encode(data):
    return base64.b64encode(data).decode()


@pytest.fixture(scope="module")
def orders(server):
    """Three files with different bounds, many pages, and dictionaries that hold and overflow."""
    chance = random.Random(1)
    rows = [
        {
            "id": n - 15_000,
            "big": chance.getrandbits(64) - 2**63,
            "price": None if n % 11 == 0 else (n - 15_000) / 8,
            "paid": None if n % 13 == 0 else n % 3 == 0,
            "city": None if n % 17 == 0 else chance.choice(["Oslo", "Zürich", "北京", "", "😀"]),
            "token": f"a prefix longer than any bound {n:05} {chance.randbytes(60).hex()}",
            "at": spell(START + timedelta(seconds=n, microseconds=n)),
            "late": n if n >= 29_000 else None,
        }
        for n in range(30_000)
    ]
    for start, end in [(0, 1000), (1000, 26_000), (26_000, 30_000)]:
        commit(server, "orders", rows[start:end])
    return rows


def test_select_star(spark, orders):
    assert fields(spark, "orders") == orders


def test_projection_through_the_vectorised_reader(spark, orders):
    statement = f"SELECT {', '.join(orders[0])} FROM orders ORDER BY _kafka_offset"
    assert "ColumnarToRow" in column(spark, f"EXPLAIN {statement.split(' ORDER')[0]}")[0]
    assert spark(statement) == orders


FILTERS = {
    "id = -14001": lambda row: row["id"] == -14001,
    "id >= 10999 AND id < 11002": lambda row: 10999 <= row["id"] < 11002,
    "id IN (-15000, 0, 14999, 15000)": lambda row: row["id"] in (-15000, 0, 14999),
    "big < -9000000000000000000": lambda row: row["big"] < -9 * 10**18,
    "price < -1874.0D": lambda row: (row["price"] or 0) < -1874,
    "price = 0.0D": lambda row: row["price"] == 0,
    "price IS NULL": lambda row: row["price"] is None,
    "NOT paid": lambda row: row["paid"] is False,
    "city = '😀'": lambda row: row["city"] == "😀",
    "city = ''": lambda row: row["city"] == "",
    "city > 'Zz'": lambda row: (row["city"] or "") > "Zz",
    "token LIKE 'a prefix longer than any bound 2999%'": lambda row: row["id"] >= 14990,
    "token > 'a prefix longer than any bound 29998'": lambda row: row["id"] >= 14998,
    "at <= TIMESTAMP '2026-03-31 00:00:02.000002Z'": lambda row: row["id"] <= -14998,
    "late IS NULL": lambda row: row["late"] is None,
    "late > 29990": lambda row: row["id"] > 14990,
    "_kafka_offset = 26000 AND _kafka_partition = 0": lambda row: row["id"] == 11000,
    "_ingested > current_timestamp() - INTERVAL 1 HOUR": lambda row: True,
}


@pytest.mark.parametrize("condition", FILTERS)
def test_filter(spark, orders, condition):
    expected = [row["id"] for row in orders if FILTERS[condition](row)]
    assert expected
    assert sorted(column(spark, f"SELECT id FROM orders WHERE {condition}")) == expected


def test_aggregates_that_come_from_manifests(spark, orders):
    prices = [row["price"] for row in orders if row["price"] is not None]
    found = column(spark, "SELECT count(*), count(price), min(id), max(id), max(at) FROM orders")
    assert found == [len(orders), len(prices), -15000, 14999, orders[-1]["at"]]
    assert column(spark, "SELECT min(price), max(price) FROM orders") == [min(prices), max(prices)]
    assert column(spark, "SELECT count(late), min(late) FROM orders") == [1000, 29000]


def test_session_logs(server, spark, topic):
    lines = subprocess.check_output([GENERATOR, "3000"]).splitlines()
    commit(server, topic, lines)
    expected = [json.loads(line) for line in lines]
    found = fields(spark, topic)
    for row in expected + found:
        for name in ("start_time", "end_time"):
            row[name] = datetime.fromisoformat(row[name])
    assert found == expected


def test_structs_and_lists(server, spark, topic):
    rows = [
        {
            "user": {"name": "ann", "home": {"city": "Oslo", "floor": 3}},
            "tags": ["a", None, ""],
            "items": [{"sku": 1, "sizes": [1.5, 2.5]}, None, {"sku": None, "sizes": []}],
            "grid": [[1, 2], [], None, [None]],
        },
        {"user": {"name": None, "home": None}, "tags": [], "items": [], "grid": [[3]]},
        {"user": None, "tags": None, "items": None, "grid": None},
    ]
    commit(server, topic, rows)
    assert fields(spark, topic) == rows
    cities = column(spark, f"SELECT user.home.city FROM {topic} ORDER BY _kafka_offset")
    assert cities == ["Oslo", None, None]
    assert column(spark, f"SELECT user.name FROM {topic} WHERE user.home.floor = 3") == ["ann"]
    assert column(spark, f"SELECT explode(items.sku) FROM {topic}") == [1, None, None]
    for condition, offsets in {
        "array_contains(tags, 'a')": [0],
        "tags IS NULL": [2],
        "user.name IS NULL": [1, 2],
        "user.home IS NOT NULL": [0],
    }.items():
        assert column(spark, f"SELECT _kafka_offset FROM {topic} WHERE {condition}") == offsets


def test_schema_that_grows(server, spark, topic):
    commit(server, topic, [{"a": 1, "s": {"x": 1}, "l": [{"p": 1}], "later": None}])
    assert fields(spark, topic) == [{"a": 1, "s": {"x": 1}, "l": [{"p": 1}]}]
    commit(server, topic, [{"later": "here", "s": {"y": True}, "l": [{"q": "new"}]}])
    spark(f"REFRESH TABLE {topic}")
    assert fields(spark, topic) == [
        {"a": 1, "s": {"x": 1, "y": None}, "l": [{"p": 1, "q": None}], "later": None},
        {"a": None, "s": {"x": None, "y": True}, "l": [{"p": None, "q": "new"}], "later": "here"},
    ]
    assert column(spark, f"SELECT later FROM {topic} ORDER BY _kafka_offset") == [None, "here"]
    assert column(spark, f"SELECT a FROM {topic} WHERE s.y IS NULL") == [1]


def test_siblings(server, spark, topic):
    commit(server, topic, [{"price": 2**60, "user": "ann"}])
    commit(server, topic, [{"price": 2.5, "user": {"id": 7}}, {"price": "free"}])
    empty = dict.fromkeys(["price", "price__double", "price__string", "user", "user__struct"])
    assert fields(spark, topic) == [
        empty | {"price": 2**60, "user": "ann"},
        empty | {"price__double": 2.5, "user__struct": {"id": 7}},
        empty | {"price__string": "free"},
    ]


def test_declared_columns_maps_partitions_and_retyped_columns(server, spark, topic):
    settings = {
        "table.schema": "price decimal(9,2), due date, id uuid, body json",
        "table.time.column": "at.ts",
        "table.time.format": "epoch_s",
        "table.partition.by": "hour(at.ts), user, bucket(4, price)",
    }
    server.create_table_topic(topic, 1, settings)
    uuid = "123e4567-e89b-12d3-a456-426614174000"
    value = {"price": -1.5, "due": "2024-02-29", "id": uuid, "body": [1], "at": {"ts": 7200}}
    commit(server, topic, [value | {"user": "ann", "n": 1, "labels": {"a/b": "c"}}])
    commit(server, topic, [{"user": f"u{n}", "n": 0.5} for n in range(300)])
    columns = "string(price) price, string(due) due, id, body, labels['a/b'] label, n"
    columns += ", _partition.price_bucket_4 = system.bucket(4, price) AS right_bucket"
    assert spark(f"SELECT {columns} FROM {topic} WHERE at.ts < '1971' AND price = -1.5") == [
        {"price": "-1.50", "due": "2024-02-29", "id": uuid, "body": "[1]", "label": "c", "n": 1}
        | {"right_bucket": True}
    ]
    assert column(spark, f"SELECT n FROM {topic} WHERE user = 'u299'") == [0.5]


def test_odd_names(server, spark, topic):
    kept = {"@timestamp": "2026-03-31T03:17:37.260514Z", "with space": 1, "größe": 2, "1st": 3}
    kept |= {"a": {"b": 4}, "x.y": 5, "Case": 6, "semi;colon,=(){}": 7, "in": {"@ner-most": 8}}
    renamed = {"a.b": 9, "case": 10, "_file": 11, "_pos": 12, "_kafka_offset": 13}
    commit(server, topic, [kept | renamed])
    expected = kept | {f"{name}__2": value for name, value in renamed.items()}
    assert fields(spark, topic) == [expected]
    flat = {name: value for name, value in expected.items() if not isinstance(value, dict)}
    assert spark(f"SELECT {', '.join(f'`{name}`' for name in flat)} FROM {topic}") == [flat]
    condition = "a.b = 4 AND `a.b__2` = 9 AND `x.y` = 5 AND `@timestamp` > '2026-01-01'"
    assert column(spark, f"SELECT `in`.`@ner-most` FROM {topic} WHERE {condition}") == [8]


def test_names_that_could_trip_java(server, spark, topic):
    """Java also knows a list's fields by short names, and escapes names as Avro would."""
    row = {"l": [{"x": 1}], "l.x": 2, "l.element": 3, "a-b": 4, "a_x2Db": 5, "_ingested_day": 6}
    row |= {"": 7, "back`tick": 8, "İ": 9, "i̇": 10, "_kafka_headers.key": 11}
    commit(server, topic, [row])
    [found] = fields(spark, topic)
    assert found.pop("l") == [{"x": 1}]
    assert sorted(found.values()) == [2, 3, 4, 5, 6, 8, 9, 10, 11]
    assert [json.loads(extra) for extra in column(spark, f"SELECT _extra FROM {topic}")] == [
        {"": 7}
    ]
    assert column(spark, f"SELECT a_x2Db FROM {topic} WHERE `a-b` = 4 AND a_x2Db = 5") == [5]
    assert column(spark, f"SELECT record_count FROM default.{topic}.files") == [1]


def test_plain_text_and_bytes(server, spark, topic):
    commit(server, topic, [b"GET /index.html 200", "naïve".encode(), b"\xff\xfe"])
    rows = spark(f"SELECT * FROM {topic} ORDER BY _kafka_offset")
    assert [(row["_text"], row["_raw"], bool(row["_error"])) for row in rows] == [
        ("GET /index.html 200", None, False),
        ("naïve", None, False),
        (None, encode(b"\xff\xfe"), True),
    ]
    assert column(spark, f"SELECT _kafka_offset FROM {topic} WHERE _text LIKE 'GET%'") == [0]
    assert column(spark, f"SELECT _kafka_offset FROM {topic} WHERE _raw = X'FFFE'") == [2]


def test_kafka_columns_of_records_not_yet_converted(server, spark, topic):
    server.create_table_topic(topic, 2, {"table.freshness.ms": "3600000"})
    producer = server.producer()
    time = int(START.timestamp() * 1000)
    headers = [("h", b"1"), ("h", None)]
    producer.produce(topic, b"{}", b"\x00k", partition=0, timestamp=time, headers=headers)
    producer.produce(topic, None, None, partition=1, timestamp=time + 1)
    assert producer.flush(60) == 0
    first, second = spark(f"SELECT * FROM {topic} ORDER BY _kafka_partition")
    assert (first["_kafka_key"], first["_kafka_timestamp"]) == (encode(b"\x00k"), spell(START))
    assert first["_kafka_headers"] == [
        {"key": "h", "value": encode(b"1")},
        {"key": "h", "value": None},
    ]
    assert (second["_kafka_partition"], second["_kafka_key"]) == (1, None)
    assert second["_kafka_timestamp"] == spell(START + timedelta(milliseconds=1))
    flat = sorted(OWN_COLUMNS - {"_kafka_headers"})
    vectorised = spark(f"SELECT {', '.join(flat)} FROM {topic} ORDER BY _kafka_partition")
    assert vectorised == [{name: row[name] for name in flat} for row in (first, second)]


@pytest.mark.parametrize("unit", ["year", "month", "day", "hour"])
def test_hidden_partitioning(server, spark, topic, unit):
    server.create_table_topic(topic, 1, {"table.partition.by": f"{unit}(_ingested)"})
    commit(server, topic, [{"n": 1}])
    [row] = spark(f"SELECT _ingested, _partition, system.{unit}s(_ingested) AS due FROM {topic}")
    assert list(row["_partition"].values()) == [row["due"]]
    time = f"TIMESTAMP '{row['_ingested']}'"
    assert column(spark, f"SELECT n FROM {topic} WHERE _ingested = {time}") == [1]
    assert column(spark, f"SELECT n FROM {topic} WHERE _ingested > {time}") == []


def test_empty_table(server, spark, topic):
    server.create_table_topic(topic)
    assert topic in [row["tableName"] for row in spark("SHOW TABLES IN default")]
    assert spark(f"SELECT * FROM {topic}") == []
    assert spark(f"SELECT * FROM default.{topic}.snapshots") == []


@pytest.fixture(scope="module")
def snapshots(server, spark):
    """Enough commits of one row for manifests to be merged. Column `late` comes with the 21st."""
    for n in range(40):
        commit(server, "commits", [{"n": n} | ({"late": n} if n >= 20 else {})])
    return spark("SELECT * FROM default.commits.snapshots ORDER BY committed_at")


def test_many_commits(spark, snapshots):
    ids = [snapshot["snapshot_id"] for snapshot in snapshots]
    assert len(ids) == 40
    assert [snapshot["parent_id"] for snapshot in snapshots] == [None, *ids[:-1]]
    assert [int(s["summary"]["total-records"]) for s in snapshots] == list(range(1, 41))
    assert fields(spark, "commits") == [{"n": n, "late": n if n >= 20 else None} for n in range(40)]


@pytest.mark.parametrize("last", [0, 15, 16, 17, 33])
def test_time_travel(spark, snapshots, last):
    rows = [{"n": n} for n in range(last + 1)]
    if last >= 20:
        rows = [row | {"late": row["n"] if row["n"] >= 20 else None} for row in rows]
    snapshot = snapshots[last]
    assert fields(spark, f"commits VERSION AS OF {snapshot['snapshot_id']}") == rows
    assert fields(spark, f"commits TIMESTAMP AS OF '{snapshot['committed_at']}'") == rows


def test_incremental_read(spark, snapshots):
    for start, end in [(2, 5), (10, 39)]:
        options = (
            f"'start-snapshot-id' = '{snapshots[start]['snapshot_id']}', "
            f"'end-snapshot-id' = '{snapshots[end]['snapshot_id']}'"
        )
        found = column(spark, f"SELECT n FROM commits WITH ({options}) ORDER BY n")
        assert found == list(range(start + 1, end + 1))


def test_metadata_tables(spark, snapshots):
    ids = [snapshot["snapshot_id"] for snapshot in snapshots]
    table = "default.commits"
    history = spark(f"SELECT * FROM {table}.history ORDER BY made_current_at")
    assert [row["snapshot_id"] for row in history if row["is_current_ancestor"]] == ids
    assert column(spark, f"SELECT name, snapshot_id FROM {table}.refs") == ["main", ids[-1]]
    files = spark(f"SELECT * FROM {table}.files")
    assert sorted(file["readable_metrics"]["n"]["lower_bound"] for file in files) == list(range(40))
    assert {file["file_path"] for file in files} == set(column(spark, f"SELECT _file FROM {table}"))
    assert column(spark, f"SELECT snapshot_id FROM {table}.entries ORDER BY sequence_number") == ids
    for total, source in {
        "sum(record_count)": "partitions",
        "sum(added_data_files_count + existing_data_files_count)": "manifests",
        "count(DISTINCT file_path)": "all_data_files",
        "count(DISTINCT reference_snapshot_id)": "all_manifests",
        "max(latest_sequence_number)": "metadata_log_entries",
    }.items():
        assert column(spark, f"SELECT {total} FROM {table}.{source}") == [40], source


def test_a_missing_table(spark, orders):
    with pytest.raises(JavaError, match="TABLE_OR_VIEW_NOT_FOUND"):
        spark("SELECT * FROM missing")
    assert column(spark, "SELECT count(*) FROM orders") == [len(orders)]


def test_skipping_after_a_layout(server, spark, topic, tmp_path):
    rows = [{"n": n, "due": n * 7919 % 1000, "tag": None if n % 4 else "x"} for n in range(8000)]
    commit(server, topic, rows)
    spark(f"ALTER TABLE {topic} SET TBLPROPERTIES ('layout.min-file-size-bytes' = '500')")
    queries = tmp_path / "queries.sql"
    queries.write_text(
        "".join(
            f"SELECT count(*) FROM lake.default.{topic} WHERE `due` BETWEEN {n} AND {n + 99};\n"
            for n in range(0, 1000, 100)
        )
    )
    server.cli("table", "optimize", topic, "--workload", queries)
    spark(f"REFRESH TABLE {topic}")
    assert fields(spark, topic) == rows

    for wanted in ("due = 330", "due BETWEEN 720 AND 750"):
        (plan,) = column(spark, f"EXPLAIN COST SELECT n FROM {topic} WHERE {wanted}")
        assert re.search(r"RelationV2.*rowCount=(\w+)", plan)[1] == "800", plan
    found = column(spark, f"SELECT n FROM {topic} WHERE due = 330 ORDER BY n")
    assert found == [row["n"] for row in rows if row["due"] == 330]
