"""Avro, Protobuf and JSON Schema records become typed columns, and replay exactly."""

import io
import json
import random
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import fastavro
import pyarrow.parquet
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import json_format

from registry_tools import client_of, compile_proto, framed, record, register
from table_tools import (
    OWN_COLUMNS,
    assert_replays,
    convert,
    fill,
    load,
    read_files,
    rows,
    send,
    send_records,
    types,
)

VALUE = SerializationContext("t", MessageField.VALUE)
INSTANT = datetime(2026, 3, 31, 3, 17, 37, 260514, UTC)
ID = uuid.UUID("f81d4fae-7dec-11d0-a765-00a0c91e6bf6")


def logical(base, name, /, **more):
    return {"type": base, "logicalType": name} | more


def array(items):
    return {"type": "array", "items": items}


def mapping(values):
    return {"type": "map", "values": values}


def avro_body(schema, value):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, value)
    return out.getvalue()


def avro_values(server, schema, values, subject=None):
    """Each schema gets a subject of its own, so it need not suit any other."""
    schema_id = register(server, subject or uuid.uuid4().hex, schema)
    return [framed(schema_id, avro_body(schema, value)) for value in values]


def residues(server, name):
    """What the files keep of each row besides its columns."""
    table = load(server, name)
    found = []
    for task in table.scan().plan_files():
        with table.io.new_input(task.file.file_path).open() as file:
            part = pyarrow.parquet.read_table(
                file, columns=["_kafka_offset", "_streamlake_residue"]
            )
        found += zip(*part.to_pydict().values(), strict=True)
    return [residue for _, residue in sorted(found)]


def replayed(server, deserializer):
    server.await_only_parquet("t")
    return [deserializer(message.value(), VALUE) for message in server.read_all("t")]


def test_avro_from_confluents_serializer_across_a_schema_change(server):
    client = client_of(server)
    address = record("shop.Address", city="string", zip=["null", "int"])
    client.register_schema("address", Schema(json.dumps(address), "AVRO"))
    references = [SchemaReference("shop.Address", "address", 1)]
    fields = {
        "id": logical("string", "uuid"),
        "count": "int",
        "weight": "float",
        "price": logical("bytes", "decimal", precision=9, scale=2),
        "big": logical("fixed", "decimal", name="Big", size=16, precision=30, scale=4),
        "at": logical("long", "timestamp-micros"),
        "local": logical("long", "local-timestamp-millis"),
        "day": logical("int", "date"),
        "opens": logical("int", "time-millis"),
        "state": {"type": "enum", "name": "State", "symbols": ["NEW", "DONE"]},
        "hash": {"type": "fixed", "name": "Hash", "size": 2},
        "blob": "bytes",
        "paid": "boolean",
        "home": ["null", "shop.Address"],
        "grid": array(array("double")),
        "labels": mapping(["long", "null"]),
        "either": ["null", "string", "long"],
    }
    newer = fields | {
        "count": "long",
        "weight": "double",
        "price": logical("bytes", "decimal", precision=20, scale=2),
        "blob": "string",
        "note": (["null", "string"], None),
    }
    first = {
        "id": ID,
        "count": -7,
        "weight": 1.5,
        "price": Decimal("-12.30"),
        "big": Decimal("-12345678901234567890.1234"),
        "at": INSTANT,
        "local": datetime(1969, 12, 31, 23, 59, 59, 1000),
        "day": date(1900, 2, 28),
        "opens": time(9, 30),
        "state": "DONE",
        "hash": b"\0\xff",
        "blob": b"\xfe",
        "paid": True,
        "home": {"city": "Århus", "zip": None},
        "grid": [[], [0.25, -1.0]],
        "labels": {"b": 1, "a": None},
        "either": "text",
    }
    second = first | {"count": 2**40, "weight": 0.1, "price": Decimal(10**17), "blob": "é"}
    second |= {"note": "new", "either": 5, "home": None, "grid": [], "labels": {}}
    old, new = (
        AvroSerializer(client, Schema(json.dumps(record(**f)), "AVRO", references))
        for f in (fields, newer)
    )
    values = [old(first, VALUE), new(second, VALUE), old(first, VALUE)]
    fill(server, "t", values[:1], values[1:])

    found = types(server, "t")
    assert found.pop("labels").startswith("map<string, long")
    assert found == {
        "id": "uuid",
        "count": "long",
        "weight": "double",
        "price": "decimal(20, 2)",
        "big": "decimal(30, 4)",
        "at": "timestamptz",
        "local": "timestamp",
        "day": "date",
        "opens": "time",
        "state": "string",
        "hash": "fixed[2]",
        "blob": "binary",
        "paid": "boolean",
        "home": {"city": "string", "zip": "int"},
        "grid": [["double"]],
        "either": {"string": "string", "long": "long"},
        "blob__string": "string",
        "note": "string",
    }
    one = first | {"labels": [("b", 1), ("a", None)], "either": {"string": "text", "long": None}}
    two = second | {"labels": [], "either": {"string": None, "long": 5}, "blob__string": "é"}
    del two["blob"], two["home"]
    assert rows(server, "t") == [one, two, one]
    assert server.sql("select sum(count) as n from t where price < 0") == [{"n": -14}]
    assert "blob__string" in server.describe("t")["warnings"][0]
    assert residues(server, "t") == [None] * 3
    assert replayed(server, AvroDeserializer(client_of(server))) == [first, second, first]

    # The files need no registry, also once they are merged and a column is gone.
    for subject in ("t-value", "address"):
        client.delete_subject(subject)
        client.delete_subject(subject, permanent=True)
    with load(server, "t").update_schema() as update:
        update.delete_column("labels").delete_column("home.city").rename_column("count", "n")
    server.cli("table", "optimize", "t")
    assert len(load(server, "t").scan().plan_files()) == 1
    server.restart()
    assert_replays(server, "t", values)


ORDER = """syntax = "proto3"; package shop;
import "common.proto"; import "google/protobuf/timestamp.proto"; import "google/type/date.proto";
import "google/protobuf/wrappers.proto"; import "google/protobuf/struct.proto";
import "google/protobuf/empty.proto"; import "google/type/timeofday.proto";
message Other { bool unused = 1; }
message Outer { message Order {
  string name = 20; %s count = 1; uint64 serial = 2; sint64 change = 3; fixed32 flags = 4;
  float weight = 5; bytes blob = 6; State state = 7; optional int32 rank = 8;
  repeated int32 sizes = 9; repeated Line lines = 10; map<string, Line> by_name = 11;
  oneof payment { string card = 12; google.protobuf.Empty cash = 13; }
  google.protobuf.Timestamp at = 14; google.protobuf.Int64Value limit = 15;
  google.protobuf.Struct details = 16; google.type.Date day = 17; google.type.TimeOfDay opens = 18;
  %s
} }"""
COMMON = """syntax = "proto3"; package shop;
enum State { NEW = 0; DONE = 5; } message Line { string item = 1; repeated string tags = 2; }"""


def order_class(count="int32", more=""):
    files = {"order.proto": ORDER % (count, more), "common.proto": COMMON}
    return compile_proto(files)("shop.Outer.Order")


def test_protobuf_from_confluents_serializer_across_a_schema_change(server):
    client = client_of(server)
    old, new = order_class(), order_class("int64", "double added = 19;")
    given = {"name": "é", "count": -7, "serial": 2**64 - 1, "change": -3, "flags": 2**32 - 1}
    given |= {"weight": 1.5, "rank": 0, "sizes": [1, -1], "state": "DONE", "limit": 0}
    lines = [{"item": "a", "tags": ["x", ""]}, {"item": "", "tags": []}]
    spelled = {"lines": lines, "by_name": {"": lines[0]}, "cash": {}, "at": INSTANT.isoformat()}
    spelled |= {"day": {"year": 2024, "month": 2, "day": 29}, "opens": {"hours": 9, "nanos": 1000}}
    messages = [
        json_format.ParseDict(given | spelled, old()),
        old(),
        json_format.ParseDict({"count": 2**40, "added": 0.5, "card": "", "state": 9}, new()),
        json_format.ParseDict({"details": {"k": [1, 2.5, None, {"b": True}]}}, new()),
    ]
    values = [ProtobufSerializer(type(m), client)(m, VALUE) for m in messages]
    fill(server, "t", values[:2], values[2:], settings={"table.format": "protobuf"})

    found = types(server, "t")
    assert list(found)[:3] == ["name", "count", "serial"]
    assert [found[name] for name in ("count", "serial", "flags", "weight", "limit", "at")] == [
        *("long", "decimal(20, 0)", "long", "float", "long", "timestamptz")
    ]
    empty = {"name": "", "count": 0, "serial": 0, "change": 0, "flags": 0, "weight": 0, "blob": b""}
    empty |= {"state": "NEW", "sizes": [], "lines": [], "by_name": []}
    typed = {"lines": lines, "by_name": [("", lines[0])], "cash": True, "at": INSTANT}
    assert rows(server, "t") == [
        empty | given | typed | {"day": date(2024, 2, 29), "opens": time(9, 0, 0, 1)},
        empty,
        empty | {"count": 2**40, "added": 0.5, "card": "", "state": "9"},
        empty | {"added": 0, "details": '{"k":[1,2.5,null,{"b":true}]}'},
    ]
    assert residues(server, "t")[:3] == [None] * 3
    reader = ProtobufDeserializer(new, schema_registry_client=client_of(server))
    assert replayed(server, reader) == [new.FromString(m.SerializeToString()) for m in messages]
    assert_replays(server, "t", values)
    assert client.get_subjects() == ["common.proto", "t-value"]


def test_json_schema_from_confluents_serializer_across_a_schema_change(server):
    client = client_of(server)
    point = {"type": "object", "properties": {"x": {"type": "number"}}}
    client.register_schema("point", Schema(json.dumps(point), "JSON"))
    properties = {
        "price": {"type": "number"},
        "note": {"type": ["string", "null"]},
        "at": {"type": "string", "format": "date-time"},
        "day": {"oneOf": [{"type": "null"}, {"type": "string", "format": "date"}]},
        "labels": {"type": "object", "additionalProperties": {"type": "integer"}},
        "path": {"type": "array", "items": {"$ref": "point.json"}},
        "unsent": {"type": "boolean"},
        "anything": {},
    }
    first = {"price": 2, "note": INSTANT.isoformat(), "at": INSTANT.isoformat(), "anything": 1}
    first |= {"day": "2024-02-29", "labels": {"a": 1}, "path": [{"x": 1}]}
    second = {"price": 2.5, "added": 3}
    values = []
    for known, value in (
        (properties, first),
        (properties | {"added": {"type": "integer"}}, second),
    ):
        text = json.dumps({"title": "T", "properties": known, "additionalProperties": False})
        schema = Schema(text, "JSON", [SchemaReference("point.json", "point", 1)])
        values.append(JSONSerializer(schema, client)(value, VALUE))
    fill(server, "t", values[:1], values[1:])

    found = types(server, "t")
    assert found.pop("labels").startswith("map<string, long")
    assert found == {
        "price": "double",
        "note": "string",
        "at": "timestamptz",
        "day": "date",
        "path": [{"x": "double"}],
        "unsent": "boolean",
        "anything": "long",
        "added": "long",
    }
    typed = first | {"at": INSTANT, "day": date(2024, 2, 29), "labels": [("a", 1)]}
    assert [{k: v for k, v in row.items() if v != []} for row in rows(server, "t")] == [
        typed,
        second,
    ]
    assert replayed(server, JSONDeserializer(None, schema_registry_client=client)) == [
        first,
        second,
    ]
    assert_replays(server, "t", values)


def test_a_null_stays_null_and_milliseconds_are_milliseconds(server):
    schema = record(note=(["string", "null"], "x"), at=logical("long", "timestamp-millis"))
    fill(server, "t", avro_values(server, schema, [{"note": None, "at": 1000}]))
    assert types(server, "t") == {"note": "string", "at": "timestamptz"}
    assert rows(server, "t") == [{"at": datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC)}]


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


def test_an_alias_keeps_its_column_and_a_header_can_name_the_schema(server):
    renamed = record() | {"fields": [{"name": "b", "type": "long", "aliases": ["a"]}]}
    new = {"b": 2**40}
    fill(server, "t", avro_values(server, record(a="int"), [{"a": 1}], "t-value"))
    options = {"schema.id.serializer": header_schema_id_serializer}
    context = SerializationContext("t", MessageField.VALUE, [])
    value = AvroSerializer(client_of(server), json.dumps(renamed), conf=options)(new, context)
    send_records(server, "t", [{"value": value, "headers": context.headers}])
    convert(server, "t")
    assert (value, rows(server, "t")) == (avro_body(renamed, new), [{"a": 1}, {"a": 2**40}])
    server.await_only_parquet("t")
    last = server.read_all("t")[-1]
    context = SerializationContext("t", MessageField.VALUE, last.headers())
    assert AvroDeserializer(client_of(server))(last.value(), context) == new


@pytest.mark.parametrize(
    ("kind", "value", "spelling"),
    [
        (logical("long", "timestamp-micros"), INSTANT, "rfc3339"),
        ("string", INSTANT.isoformat(), "rfc3339"),
        (["null", "long"], 1774927057260514, "epoch_us"),
    ],
)
def test_a_field_can_be_the_time_column(server, kind, value, spelling):
    schema = record(at=kind, body=record("Body", n="int"))
    values = avro_values(server, schema, [{"at": value, "body": {"n": 1}}])
    settings = {"table.time.column": "at", "table.time.format": spelling}
    fill(server, "t", values, settings=settings | {"table.schema": "body json"})
    assert rows(server, "t") == [{"at": INSTANT, "body": '{"n":1}'}]
    assert load(server, "t").inspect.partitions()["partition"].to_pylist() == [
        {"at_day": INSTANT.date()}
    ]
    assert_replays(server, "t", values)


def random_type(dice, depth, names):
    """An Avro type with few field names, so that schemas meet in the same columns."""
    kind = dice.randrange(7 if depth < 4 else 3)
    if kind < 3:
        return dice.choice(["int", "long", "double", "string", "bytes", "boolean"])
    if kind == 3:
        return dice.choice([array, mapping])(random_type(dice, depth + 1, names))
    if kind == 4:
        inner = random_type(dice, depth + 1, names)
        return inner if isinstance(inner, list) else dice.sample(["null", inner], 2)
    return random_record(dice, depth + 1, names)


def random_record(dice, depth, names):
    keys = dice.sample("abcd", dice.randint(1, 3))
    return record(f"R{next(names)}", **{key: random_type(dice, depth, names) for key in keys})


def random_value(dice, kind):
    if isinstance(kind, list):
        return random_value(dice, dice.choice(kind))
    if isinstance(kind, str):
        bits = {"int": 31, "long": 63}.get(kind)
        choices = {"null": [None], "double": [0.1, -2.0], "string": ["", "é", "x" * 70]}
        choices |= {"bytes": [b"", b"\xff"], "boolean": [True, False]}
        return dice.randrange(-(2**bits), 2**bits) if bits else dice.choice(choices[kind])
    if kind["type"] == "record":
        return {field["name"]: random_value(dice, field["type"]) for field in kind["fields"]}
    items = [
        random_value(dice, kind.get("items") or kind["values"]) for _ in range(dice.randrange(3))
    ]
    return items if "items" in kind else {f"k{n}": item for n, item in enumerate(items)}


def as_sent(cell, kind):
    """Undoes siblings: of a field's columns, at most one has a value."""
    if isinstance(kind, list):
        return as_sent(cell, next(branch for branch in kind if branch != "null"))
    if cell is None or isinstance(kind, str):
        return cell
    if kind["type"] == "array":
        return [as_sent(item, kind["items"]) for item in cell]
    if kind["type"] == "map":
        return {key: as_sent(item, kind["values"]) for key, item in cell}
    filled = [(name.split("__")[0], item) for name, item in cell.items() if item is not None]
    assert len(dict(filled)) == len(filled) and dict(filled).keys() <= {
        f["name"] for f in kind["fields"]
    }
    return {f["name"]: as_sent(dict(filled).get(f["name"]), f["type"]) for f in kind["fields"]}


@pytest.mark.parametrize("seed", range(3))
def test_random_schemas_share_a_table_and_survive_compaction(server, seed):
    dice = random.Random(seed)
    names = iter(range(10**6))
    fill(server, "t")
    schemas, sent, values = [], [], []
    for _ in range(3):
        for schema in [random_record(dice, 0, names) for _ in range(4)]:
            schemas.append((register(server, schema["name"], schema), schema))
        start = len(values)
        for schema_id, schema in dice.choices(schemas, k=100):
            sent.append((schema, random_value(dice, schema)))
            values.append(framed(schema_id, avro_body(*sent[-1])))
        send(server, "t", values[start:])
        convert(server, "t")
    server.cli("table", "optimize", "t")
    found = read_files(server, "t").drop_columns(OWN_COLUMNS).to_pylist()
    for row, (schema, value) in zip(found, sent, strict=True):
        assert as_sent(row, schema) == value
    assert residues(server, "t") == [None] * len(values)
    assert_replays(server, "t", values)


def change_encoder(server, kind):
    """Gives a function from an envelope, as a dict, to a value."""
    if kind == "AVRO":
        row = ["null", record("Row", id="int", name="string")]
        source = record("Source", db="string")
        schema = record(before=row, after=["null", "Row"], source=source, op="string")
        serializer = AvroSerializer(client_of(server), json.dumps(schema))
        return lambda event: serializer(event, VALUE)
    if kind == "JSON":
        row = {
            "type": "object",
            "properties": {"id": {"type": "integer"}, "name": {"type": "string"}},
        }
        optional = {"oneOf": [{"type": "null"}, row]}
        properties = {"before": optional, "after": optional, "op": {"type": "string"}}
        text = json.dumps({"title": "E", "properties": properties})
        serializer = JSONSerializer(text, client_of(server))
        return lambda event: serializer(event, VALUE)
    text = """syntax = "proto3"; message Envelope {
        Row before = 1; Row after = 2; Source source = 3; string op = 4;
        message Row { int32 id = 1; string name = 2; } message Source { string db = 1; } }"""
    envelope = compile_proto({"e.proto": text})("Envelope")
    serializer = ProtobufSerializer(envelope, client_of(server))
    return lambda event: serializer(envelope(**event), VALUE)


@pytest.mark.parametrize("kind", ["AVRO", "PROTOBUF", "JSON"])
def test_debezium_events_give_one_row_for_each_key(server, kind):
    encode = change_encoder(server, kind)
    key_of = AvroSerializer(client_of(server), json.dumps(record("Key", id="int")))
    ann, bob, anne = ({"id": n, "name": name} for n, name in ((1, "Ann"), (2, "Bob"), (1, "Anne")))
    records = [
        {
            "key": key_of(before or after, SerializationContext("t", MessageField.KEY)),
            "value": encode({"before": before, "after": after, "source": {"db": "d"}, "op": op}),
        }
        for op, before, after in (
            ("c", None, ann),
            ("r", None, bob),
            ("u", ann, anne),
            ("d", bob, None),
        )
    ]
    fill(server, "t", settings={"table.mode": "debezium"})
    for part in (records[:2], records[2:]):
        send_records(server, "t", part)
        convert(server, "t")
    assert rows(server, "t") == [anne]
    assert_replays(server, "t", [sent["value"] for sent in records])


def test_a_column_that_is_retyped_or_a_row_that_is_erased_spoils_no_replay(server):
    values = avro_values(
        server,
        record(n="long", tags=array("string")),
        [{"n": n, "tags": ["t"] * n} for n in range(3)],
    )
    later = avro_values(server, record(n="double"), [{"n": 0.5}])
    fill(server, "t", values, later)
    server.cli("table", "retype", "t", "n", "double")
    assert [row["n"] for row in rows(server, "t")] == [0, 1, 2, 0.5]
    assert_replays(server, "t", values + later)
    server.cli("erase", "t", "--where", "n = 0")
    assert server.cli("consume", "t", "--from", "beginning").stdout == b"\n".join(
        [*values[1:], *later, b""]
    )


def test_integers_fill_a_column_that_is_declared_as_double(server):
    values = avro_values(server, record(n="long"), [{"n": -3}, {"n": 2**53 + 1}])
    fill(server, "t", values, settings={"table.schema": "n double"})
    assert rows(server, "t") == [{"n": -3.0}, {"_extra": '{"n":9007199254740993}'}]
    assert_replays(server, "t", values)
