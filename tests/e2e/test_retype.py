"""Changing a column's type, by command and by itself."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from engine_tools import commit_deletes, with_ids
from harness import problem_of
from sql_tools import live_files, objects_of, shared_server
from table_tools import (
    assert_replays,
    assert_sql_agrees,
    convert,
    encode,
    fill,
    load,
    rows,
    send,
    send_records,
    types,
)

lake = pytest.fixture(scope="module")(shared_server)


def test_long_becomes_double_by_itself_while_the_table_is_small(lake):
    first = [{"price": 1, "o": {"n": 2}, "l": [1, None], "big": 2**53 + 1}, {"l": []}, "text"]
    second = [{"price": 1.5, "o": {"n": 2.5}, "l": [0.5], "big": 0.5}]
    fill(lake, "grown", first, second)
    assert types(lake, "grown") == {
        "price": "double",
        "o": {"n": "double"},
        "l": ["double"],
        "big": "long",
        "big__double": "double",
    }
    assert rows(lake, "grown") == [
        *first[:2],
        {"_text": "text"},
        {"price": 1.5, "o": {"n": 2.5}, "l": [0.5], "big__double": 0.5},
    ]
    described = lake.describe("grown")
    assert described["held_files"] == described["table_files"] == 2
    assert len(described["warnings"]) == 1
    assert_sql_agrees(lake, "grown")
    oldest = load(lake, "grown").snapshots()[0].snapshot_id
    assert load(lake, "grown").scan(snapshot_id=oldest).to_arrow()["price"][0].as_py() == 1
    lake.admin("POST", "tables/default/grown/optimize", {})
    assert_replays(lake, "grown", first + second)


def test_a_large_table_gets_a_sibling_until_it_is_retyped(lake):
    first = [{"p": n, "price": n} for n in range(201)]
    fill(lake, "large", first, settings={"table.partition.by": "p"})
    send(lake, "large", [{"p": 0, "price": 0.5}])
    assert types(lake, "large")["price__double"] == "double"
    [report] = objects_of(lake, "table", "retype", "large", "price")
    assert (report["type"], report["folded"]) == ("double", ["price__double"])
    described = lake.describe("large")
    assert described["held_files"] == described["table_files"] == report["files_rewritten"] == 202
    assert described["warnings"] == []
    assert lake.sql("select sum(price) s from large") == [{"s": sum(range(201)) + 0.5}]
    assert_replays(lake, "large", [*first, {"p": 0, "price": 0.5}])


def test_siblings_are_folded_if_all_their_values_convert(lake):
    sent = [{"a": 1, "l": [{"x": 1}, {}]}, {"a": "2.50", "l": [{"x": "y"}, {"x": 2}]}, {"a": True}]
    fill(lake, "folded", sent[:1], sent[1:])
    [report] = objects_of(lake, "table", "retype", "folded", "a", "DECIMAL(5, 2)")
    assert report["folded"] == ["a__string"]
    lake.cli("table", "retype", "folded", "l.x__string")
    send(lake, "folded", [{"a": 3}])
    assert rows(lake, "folded") == [
        {"a": Decimal(1), "l": [{"x": "1"}, {"x": None}]},
        {"a": Decimal("2.5"), "l": [{"x": "y"}, {"x": "2"}]},
        {"a__boolean": True, "l": []},
        {"a": Decimal(3), "l": []},
    ]
    lake.cli("table", "retype", "folded", "a", "json")
    assert [row["a"] for row in rows(lake, "folded")] == ["1.00", "2.50", "true", "3.00"]
    assert_replays(lake, "folded", [*sent, {"a": 3}])


def test_a_column_of_epochs_becomes_the_time_column(lake):
    fill(lake, "epochs", [{"ts": 1000}], settings={"table.partition.by": "none"})
    words = ["--set", "table.time.column=ts", "--set", "table.time.format=epoch_ms"]
    lake.cli("topic", "alter", "epochs", *words)
    lake.cli("table", "retype", "epochs", "ts")
    send(lake, "epochs", [{"ts": 2000}])
    assert rows(lake, "epochs") == [{"ts": datetime.fromtimestamp(s, UTC)} for s in (1, 2)]


def test_refusals_change_nothing(lake):
    value = {"s": "007", "d": 1.5, "o": {"a": [1]}, "k": 1, "n": 2**53 + 1}
    fill(lake, "kept", [value], settings={"table.partition.by": "k"})
    files = live_files(lake, "kept")
    for words, complaint in {
        "s long": 'a row has "007", which that type cannot hold',
        "d long": "a row has 1.5",
        "n double": "a row has 9007199254740993",
        "s": "name the type",
        "s money": "no type for money",
        "o string": "a primitive can only become another",
        "k double": "partitioned by it",
        "_kafka_offset double": "not a column that records' fields fill",
        "nope long": "no such column",
    }.items():
        assert complaint in problem_of(
            lake.cli("table", "retype", "kept", *words.split(), check=False)
        )
    assert (rows(lake, "kept"), live_files(lake, "kept")) == ([value], files)


def test_a_column_stays_while_files_are_partitioned_by_it(lake):
    sent = [{"x": 1, "y": 1}, {"x": 2, "y": "2"}, {"x": 2.5}]
    fill(lake, "respec", sent[:1], sent[1:2], settings={"table.partition.by": "x, y__string"})
    lake.sql("alter table respec drop partition field x")
    assert "partitioned by it" in problem_of(
        lake.cli("table", "retype", "respec", "x", "string", check=False)
    )
    send(lake, "respec", sent[2:])
    convert(lake, "respec")
    [report] = objects_of(lake, "table", "retype", "respec", "y", "double")
    assert report["folded"] == []
    assert rows(lake, "respec") == [
        {"x": 1, "y": 1},
        {"x": 2, "y__string": "2"},
        {"x__double": 2.5},
    ]
    assert_replays(lake, "respec", sent)


def test_rows_that_engines_changed_or_deleted_stay_so(lake):
    sent = [{"n": n} for n in range(6)]
    fill(lake, "edited", sent[:3], settings={"table.partition.by": "none"})
    [path] = live_files(lake, "edited")
    deletes = with_ids({"file_path": [path], "pos": [1]}, [2147483546, 2147483545])
    commit_deletes(load(lake, "edited"), deletes)
    send(lake, "edited", sent[3:])
    lake.sql("update edited set n = 40 where n = 4")
    lake.cli("table", "retype", "edited", "n", "string")
    assert [row["n"] for row in rows(lake, "edited")] == ["0", "2", "3", "40", "5"]
    assert_replays(lake, "edited", sent)


def test_upserts_go_on_after_a_retype(lake):
    lake.create_table_topic("keyed", settings={"table.mode": "upsert"})
    for pairs in ([("a", 1), ("b", 2), ("a", 3)], [("b", 4.5)], [("a", 5), ("c", 6)]):
        send_records(lake, "keyed", [{"key": k, "value": encode({"n": n})} for k, n in pairs])
        convert(lake, "keyed")
    assert rows(lake, "keyed") == [{"n": 4.5}, {"n": 5}, {"n": 6}]
    assert_replays(lake, "keyed", [{"n": n} for n in (1, 2, 3, 4.5, 5, 6)])


def test_conversion_goes_on_during_a_retype(lake):
    sent = [{"n": n} for n in range(20000)]
    fill(lake, "busy", sent)
    with ThreadPoolExecutor() as pool:
        retyping = pool.submit(lake.cli, "table", "retype", "busy", "n", "decimal(12,1)")
        while not retyping.done():
            sent.append({"n": len(sent), f"new{len(sent)}": 1})
            send(lake, "busy", sent[-1:])
            convert(lake, "busy")
        retyping.result()
    assert [row["n"] for row in rows(lake, "busy")] == list(range(len(sent)))
    assert types(lake, "busy")["n"] == "decimal(12, 1)"
    assert_replays(lake, "busy", list(map(json.dumps, sent)))
