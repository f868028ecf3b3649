"""Which columns a topic's values get."""

import json
from datetime import UTC, datetime

import pytest

from table_tools import (
    OWN_COLUMNS,
    assert_replays,
    assert_sql_agrees,
    convert,
    describe_type,
    fill,
    load,
    rows,
    send,
    types,
)

RESERVED = ["_partition", "_file", "_pos", "_deleted", "_spec_id", "_row_id", "_change_type"]
RESERVED += ["_last_updated_sequence_number", "_change_ordinal", "_commit_snapshot_id"]


def test_every_table_has_our_columns_and_shows_no_hidden_ones(server):
    fill(server, "t", [{"a": 1}])
    assert {f.name: describe_type(f.field_type) for f in load(server, "t").schema().fields} == {
        "a": "long",
        "_kafka_partition": "int",
        "_kafka_offset": "long",
        "_kafka_timestamp": "timestamptz",
        "_ingested": "timestamptz",
        "_kafka_key": "binary",
        "_kafka_headers": [{"key": "string", "value": "binary"}],
        "_text": "string",
        "_raw": "binary",
        "_error": "string",
        "_extra": "string",
    }
    assert list(server.sql("select * from t")[0]) == ["a", *OWN_COLUMNS]


def test_types_come_from_the_whole_first_sample(server):
    time = "2026-03-31T03:17:37.260514+00:00"
    first = {"ok": True, "n": 1, "price": 2, "at": time, "note": time, "sizes": [1]}
    last = {"price": 2.5, "at": "2026-03-31T05:17:37.260514999+02:00", "note": "x", "sizes": [0.5]}
    values = [first] * 30000 + [last]
    fill(server, "t", values)
    assert types(server, "t") == {
        "ok": "boolean",
        "n": "long",
        "price": "double",
        "at": "timestamptz",
        "note": "string",
        "sizes": ["double"],
    }
    instant = datetime(2026, 3, 31, 3, 17, 37, 260514, UTC)
    assert rows(server, "t")[-2:] == [first | {"at": instant}, last | {"at": instant}]
    assert server.describe("t")["warnings"] == []
    assert_replays(server, "t", values)


def test_a_field_gets_no_column_until_it_has_a_value(server):
    empty = {"id": 1, "a": None, "b": {}, "c": [], "d": {"e": None}, "f": [{}], "g": [[None]]}
    fill(server, "t", [empty])
    assert rows(server, "t") == [{"id": 1}]
    assert types(server, "t") == {"id": "long"}
    full = {"a": "x", "b": {"k": 1}, "c": [True]}
    send(server, "t", [full, empty])
    assert rows(server, "t") == [{"id": 1}, full, {"id": 1, "b": {"k": None}, "c": []}]
    assert_replays(server, "t", [empty, full, empty])


def test_a_value_of_another_type_goes_to_a_sibling_with_a_warning(server):
    later = [{"price": 1.5}, {"price": "free"}, {"user": {"id": 7}}, {"user": [1]}, {"price": 3}]
    fill(server, "t", [{"price": 2**60, "user": "ann"}], later)
    assert rows(server, "t")[1:] == [
        {"price__double": 1.5},
        {"price__string": "free"},
        {"user__struct": {"id": 7}},
        {"user__list": [1]},
        {"price": 3},
    ]
    warning = b"some values of price do not fit its type, long, and are in price__double"
    assert warning in server.cli("topic", "describe", "t").stdout
    assert warning in server.cli("sql", "select count(*) from t").stderr
    assert len(server.describe("t")["warnings"]) == 4


def test_no_value_is_coerced_with_loss_or_silently_nulled(server):
    later = [{"d": 2**53}, {"d": 2**53 + 1}, {"n": 10**30}, {"n": True}, {"s": 5}]
    later += [{"n": []}, {"n": {}}, {"s": [1, "x"]}, '{"s":"\\ud800"}']
    fill(server, "t", [{"d": 0.5, "n": 1, "s": "x"}], later)
    assert rows(server, "t")[1:] == [
        {"d": float(2**53)},
        {"d__long": 2**53 + 1},
        {"n__string": str(10**30)},
        {"n__boolean": True},
        {"s__long": 5},
        {"_extra": '{"n":[]}'},
        {"_extra": '{"n":{}}'},
        {"_extra": '{"s":[1, "x"]}'},
        {"_extra": '{"s":"\\ud800"}'},
    ]


def test_a_value_in_extra_whose_key_has_a_column_gets_a_warning(server):
    good = {"s": "x", "o": {"l": [1]}, "n": 1}
    fill(server, "t", [good, {"never": [1, "x"]}])
    assert server.describe("t")["warnings"] == []
    for values in (['{"s":"y"}', '{"s":"\\ud800"}'], [{"o": {"l": [1, "x"]}}], [good]):
        send(server, "t", values)
        convert(server, "t")
    server.restart()
    assert len(load(server, "t").schemas()) == 2
    warnings = [
        "some values of s do not fit its type, string, and are in _extra",
        "some values of o.l do not fit its type, list, and are in _extra",
    ]
    assert server.describe("t")["warnings"] == warnings
    for warning in warnings:
        assert warning in server.cli("topic", "describe", "t").stdout.decode()
        assert warning in server.cli("sql", "select count(*) from t").stderr.decode()


def test_clashing_names_get_a_suffix_that_outlasts_a_restart(server):
    taken = RESERVED + OWN_COLUMNS + ["_kafka_headers.key", "_streamlake_shape"]
    value = {"@timestamp": 1, "id": 2, "ID": 3, "Id": 4, "é": 5, "É": 6, "a": {"b": 7}, "a.b": 8}
    value |= {"c.d": 9, "c": {"d": 10, "_file": 11}, "l": [{"x": 12}], "l.x": 13, "l.element": 14}
    value |= dict.fromkeys(taken, 15)
    expected = {"@timestamp": 1, "id": 2, "ID__2": 3, "Id__3": 4, "é": 5, "É__2": 6}
    expected |= {"a": {"b": 7}, "a.b__2": 8, "c.d": 9, "c": {"d__2": 10, "_file": 11}}
    expected |= {"l": [{"x": 12}], "l.x__2": 13, "l.element__2": 14}
    expected |= {f"{name}__2": 15 for name in taken}
    fill(server, "t", [value])
    server.restart()
    send(server, "t", [dict(reversed(value.items()))])
    assert rows(server, "t") == [expected, expected]
    assert server.describe("t")["warnings"] == []
    assert_sql_agrees(server, "t")


def test_a_key_named_like_a_sibling_is_kept_apart_from_it(server):
    fill(server, "t", [{"a": 1, "b": 1, "b__string": "own"}], [{"a": "x", "b": "y"}])
    send(server, "t", [{"a__string": "own", "a": "z", "b": "w", "b__string": "own"}])
    assert rows(server, "t")[1:] == [
        {"a__string": "x", "b__string__2": "y"},
        {"a__string": "z", "a__string__2": "own", "b__string__2": "w", "b__string": "own"},
    ]


def test_the_last_of_duplicate_keys_counts(server):
    values = ['{"a":1,"a":2}', '{"o":{"x":1},"\\u006f":{"y":2}}', '{"a":1,"a":null}']
    fill(server, "t", values)
    assert rows(server, "t") == [{"a": 2}, {"o": {"x": None, "y": 2}}, {}]
    assert_replays(server, "t", values)


def test_fields_past_the_limit_go_to_extra(server):
    value = {"a": 1, "o": {"b": 2, "c": [3]}, "d": {"e": 4}}
    fill(server, "t", [value], settings={"table.columns.max": "2"})
    assert rows(server, "t") == [{"a": 1, "o": {"b": 2}, "_extra": '{"o.c":[3],"d":{"e": 4}}'}]
    assert "table.columns.max" in server.describe("t")["warnings"][0]
    server.cli("topic", "alter", "t", "--set", "table.columns.max=10")
    send(server, "t", [value])
    assert rows(server, "t")[1] == value
    assert server.describe("t")["warnings"] == []


def test_keys_that_cannot_name_a_column_go_to_extra(server):
    long_path = {"p" * 1000: {"q" * 1000: {"r" * 1000: 1}}}
    values = [{"": 1}, {"a\0b": 1}, {"k" * 1025: 1}, long_path]
    fill(server, "t", values)
    assert [json.loads(row["_extra"]) for row in rows(server, "t")] == values
    assert types(server, "t") == {}


@pytest.mark.parametrize(("opener", "closer", "limit"), [('{"d":', "}", 31), ("[", "]", 12)])
def test_a_field_that_is_nested_too_deeply_goes_to_extra(server, opener, closer, limit):
    deepest, too_deep = (opener * n + "1" + closer * n for n in (limit, limit + 1))
    fill(server, "t", [f'{{"a":{deepest},"b":{too_deep}}}'])
    assert server.sql("select a, _extra from t") == [
        {"a": json.loads(deepest), "_extra": f'{{"b":{too_deep}}}'}
    ]


NOT_UTF8 = {"_raw": b"\xff", "_error": "the value is not UTF-8"}
SAMPLE = [b'{"a":1}', b"GET /", b'{"a":', b"\xff", None, b'{"a":2}']


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("auto", [{"a": 1}, {"_text": "GET /"}, {"_text": '{"a":'}, NOT_UTF8, {}, {"a": 2}]),
        (
            "json",
            [
                {"a": 1},
                {"_raw": b"GET /", "_error": "the value is not a JSON object"},
                {"_raw": b'{"a":', "_error": "the JSON is malformed at byte 5"},
                NOT_UTF8,
                {},
                {"a": 2},
            ],
        ),
        (
            "text",
            [{"_text": v.decode()} for v in SAMPLE[:3]] + [NOT_UTF8, {}, {"_text": '{"a":2}'}],
        ),
        ("raw", [{"_raw": value} if value else {} for value in SAMPLE]),
    ],
)
def test_formats(server, name, expected):
    fill(server, "t", SAMPLE, settings={"table.format": name})
    assert rows(server, "t") == expected
    assert_replays(server, "t", SAMPLE)


def test_nested_columns_evolve_and_keep_their_ids(server):
    fill(server, "t", [{"o": {"a": 1}, "l": [{"a": 1}]}])
    before = load(server, "t").schema()
    send(server, "t", [{"new": 1, "o": {"b": {"c": "x"}, "a": "s"}, "l": [None, {"b": [2]}]}])
    after = load(server, "t").schema()
    for path in ("o", "o.a", "l", "l.element.a", "_kafka_offset"):
        assert after.find_field(path).field_id == before.find_field(path).field_id
    assert rows(server, "t") == [
        {"o": {"a": 1, "b": None, "a__string": None}, "l": [{"a": 1, "b": None}]},
        {
            "new": 1,
            "o": {"a": None, "b": {"c": "x"}, "a__string": "s"},
            "l": [None, {"a": None, "b": [2]}],
        },
    ]
    assert_sql_agrees(server, "t")


def test_keys_that_never_repeat_do_not_stall_the_table(server):
    values = [{"id": i, f"key{i}": i} for i in range(20000)]
    fill(server, "t", values)
    assert len(types(server, "t")) == 1000
    assert server.sql("select count(*) n, count(_extra) e, max(key998) k from t") == [
        {"n": 20000, "e": 20000 - 999, "k": 998}
    ]
    assert_replays(server, "t", values)


WIDE = {f"k{i}": i for i in range(900)}
HUGE = {
    "long array": (lambda: {"a": list(range(300_000))}, None),
    "long string": (lambda: {"a": "é\n" * 1_500_000}, None),
    "many keys": (lambda: {f"k{i}": i for i in range(300_000)}, None),
    "one key many times": (lambda: "{" + '"a":1,"a":"x",' * 200_000 + '"a":2}', None),
    "one name in every case": (
        lambda: {f"{i:012b}".replace("0", "a").replace("1", "A"): i for i in range(4096)},
        None,
    ),
    "too many values": (lambda: {"a": [0] * 1_000_001}, "more than 1000000 values"),
    "too many cells": (
        lambda: {"a": [{"x": 1} | WIDE] + [{"x": "sibling"}] * 400_000},
        "more than 4000000 cells",
    ),
    "too many long paths": (
        lambda: {"p" * 1000: [{f"k{i}": i for i in range(500_000)}]},
        "the names in _extra",
    ),
}


@pytest.mark.parametrize("name", HUGE)
def test_a_huge_record_does_not_stall_the_table(server, name):
    make, error = HUGE[name]
    values = [{"id": 1}, make(), {"id": 2}]
    fill(server, "t", values)
    found = server.sql("select id, _error from t order by _kafka_offset")
    assert [row["id"] for row in found] == [1, None, 2]
    assert error in found[1]["_error"] if error else found[1]["_error"] is None
    assert_replays(server, "t", values)


def test_one_key_can_have_many_siblings(server):
    values = [
        f'{{"a":{"[" * depth}{inner}{"]" * depth}}}'
        for depth in range(12)
        for inner in ("true", "1", '"s"', '{"b":1}')
    ]
    fill(server, "t", values)
    send(server, "t", values)
    convert(server, "t")
    assert len(types(server, "t")) == len(values)
    found = server.sql("select * exclude (_kafka_headers) from t order by _kafka_offset")
    assert [
        [cell for name, cell in row.items() if name[0] == "a" and cell is not None] for row in found
    ] == [[json.loads(value)["a"]] for value in values * 2]
    assert_replays(server, "t", values * 2)
