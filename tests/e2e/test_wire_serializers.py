"""Records from Confluent's serializers become typed columns, and replay exactly."""

import json
import uuid
from datetime import date, datetime, time
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import json_format

from registry_tools import client_of, compile_proto, record
from table_tools import (
    assert_replays,
    convert,
    fill,
    load,
    rows,
    send_records,
    types,
)
from wire_format_tools import INSTANT, VALUE, array, logical, mapping, residues

ID = uuid.UUID("f81d4fae-7dec-11d0-a765-00a0c91e6bf6")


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
