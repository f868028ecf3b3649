"""Avro and Protobuf records that are malformed, unusual or too large lose nothing."""

import json
import random
from datetime import UTC, datetime

from registry_tools import framed, record, register
from table_tools import (
    assert_replays,
    fill,
    read_files,
    rows,
)
from wire_format_tools import array, avro_body, avro_values, logical, mapping, residues


def test_undecodable_records_land_in_raw_and_the_rest_go_on(server):
    schema = record(tags=array("string"), n=["null", "int"])
    (good,) = avro_values(server, schema, [{"tags": ["a"], "n": 1}])
    proto = register(server, "p", 'syntax = "proto3"; message M { string s = 1; }', "PROTOBUF")
    nulls = register(server, "n", array("null"))
    endless = register(server, "e", record(me="R"))
    bad = {
        framed(404, b"text"): "schema 404 is not in the registry",
        framed(2**32 - 1, b""): "schema 4294967295 is not in the registry",
        good[:-1]: "cut short",
        good + b"\0": "goes on after its last field",
        framed(1, b"\2\2\xff\0\0"): "not UTF-8",
        framed(1, b"\0\4"): "no such branch",
        framed(1, b"\0\2" + b"\xfe" * 5 + b"\1"): "more than 32 bits",
        framed(nulls, b"\xfe" * 8 + b"\1\0"): "1 million values",
        framed(endless, b""): "512 levels",
        framed(proto, b"\2\2"): "names no message",
        framed(proto, b"\0\x0a\5ab"): "cut short or malformed",
        framed(register(server, "j", {}, "JSON"), b"{oops"): "JSON",
    }
    values = [value for wrong in bad for value in (wrong, good)] + [None, "plain", {"n": 2}]
    fill(server, "t", values)
    found = read_files(server, "t").to_pylist()
    for row, (value, reason) in zip(found[:-3:2], bad.items(), strict=True):
        assert (row["_raw"], row["tags"], row["n"]) == (value, None, None)
        assert reason in row["_error"]
    assert all((row["tags"], row["n"], row["_raw"]) == (["a"], 1, None) for row in found[1:-3:2])
    assert (found[-2]["_text"], found[-1]["n"]) == ("plain", 2)
    assert_replays(server, "t", values)

    values = [good, framed(proto, b"\0"), {"n": 2}]
    for name, decoded in (("avro", 0), ("protobuf", 1), ("json", 2), ("raw", None)):
        fill(server, name, values, settings={"table.format": name})
        assert ["_raw" not in row for row in rows(server, name)] == [i == decoded for i in range(3)]


def test_unusual_encodings_cost_only_a_patch(server):
    long = "".join(random.Random(1).choices("abcdefgh", k=1000))
    text = b"\xe8\7" + long.encode()
    schema = record(ns=array("long"), s="string", at=logical("long", "timestamp-nanos"))
    avro = register(server, "a", schema)
    source = """syntax = "proto2"; message M { repeated int64 ns = 1; optional string s = 2;
        optional M inner = 3; optional group G = 4 { optional int32 x = 5 [default = 7]; }
        oneof o { bool a = 6; bool b = 7; } map<int32, int32> m = 8; }"""
    proto = register(server, "p", source, "PROTOBUF")
    plain = b"\x08\1\x08\2\x12" + text
    values = [
        framed(avro, b"\4\2\4\0\xd0\x0f" + long.encode() + b"\0"),
        framed(proto, b"\0" + plain + b"\x23\x24"),
        framed(avro, b"\1\2\2\2\x84\0\0\xd0\x0f" + long.encode() + b"\2"),  # in sized blocks
        framed(proto, b"\2\0\x12\1x\x12" + text + b"\x0a\2\1\2"),  # reordered, twice, packed
        framed(proto, b"\0\xf8\7\1" + plain + b"\xfa\7\3abc\x30\1\x38\1"),  # unknown, and a oneof
        framed(proto, b"\0" + plain + b"\x1a\2\x08\3\x1a\2\x08\4"),  # a message in two parts
        framed(proto, b"\0" + plain + b"\x42\4\x08\1\x10\2\x42\4\x08\1\x10\3"),  # a key twice
    ]
    fill(server, "t", values)
    found = read_files(server, "t").to_pylist()
    assert all((row["ns"], row["s"]) == ([1, 2], long) for row in found)
    assert (found[1]["g"], found[4]["a"], found[4]["b"]) == ({"x": 7}, None, True)
    assert found[5]["inner"]["ns"] == [3, 4]
    assert (found[6]["m"], found[6]["_extra"]) == (None, '{"m":{"1":3}}')
    sizes = [len(residue or b"") for residue in residues(server, "t")]
    assert sizes[:2] == [0, 0] and all(0 < size < 40 for size in sizes[2:]), sizes
    assert_replays(server, "t", values)


def test_what_no_typed_column_can_hold_is_shown_as_json(server):
    chain = None
    for n in range(5):
        chain = {"n": n, "next": chain}
    values = avro_values(server, record(n="int", next=["null", "R"]), [chain])
    odd = record(
        id=logical("string", "uuid"),
        ends=array(logical("long", "timestamp-millis")),
        price=logical("bytes", "decimal", precision=2, scale=0),
    )
    plain = record(id="string", ends=array("long"), price="bytes")
    body = avro_body(plain, {"id": "none", "ends": [0, 2**63 - 1], "price": b"\x7f"})
    values += [
        framed(register(server, "odd", odd), body),
        framed(register(server, "b", "bytes"), b"x"),
    ]
    fill(server, "t", values)
    first, second, third = rows(server, "t")
    assert first["next"]["next"] == {"n": 2, "next": '{"n":1,"next":{"n":0,"next":null}}'}
    assert second["ends"] == [datetime(1970, 1, 1, tzinfo=UTC), None]
    assert json.loads(second["_extra"]) == {"id": "none", "ends.1": 2**63 - 1, "price": "7F"}
    assert third == {"value": b"x"}
    assert_replays(server, "t", values)

    wide = record(a="int", inner=record("Inner", b="int", c="string"), d=mapping("int"))
    values = avro_values(server, wide, [{"a": 1, "inner": {"b": 2, "c": "x"}, "d": {"k": 3}}])
    fill(server, "few", values, settings={"table.columns.max": "2"})
    assert rows(server, "few") == [
        {"a": 1, "inner": {"b": 2}, "_extra": '{"inner.c":"x","d":{"k":3}}'}
    ]
    assert_replays(server, "few", values)


def test_a_schema_that_unrolls_too_far_leaves_its_records_raw(server):
    wide = record("Wide", n="int", **{f"z{n}": "null" for n in range(2000)})
    schema = record(first=wide, **{f"w{n}": "Wide" for n in range(60)})
    values = [framed(register(server, "wide", schema), bytes(61))]
    values += avro_values(server, record(n="int"), [{"n": 1}])
    fill(server, "t", values)
    refused, good = read_files(server, "t").to_pylist()
    assert (refused["_raw"], good["n"]) == (values[0], 1)
    assert "over 100,000 fields" in refused["_error"]
    assert_replays(server, "t", values)
