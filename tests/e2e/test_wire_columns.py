"""Avro fields fill columns that are declared, renamed, retyped or the table's time."""

import json
from datetime import UTC, datetime

import pytest
from confluent_kafka.schema_registry import header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from registry_tools import client_of, record
from table_tools import (
    assert_replays,
    convert,
    fill,
    load,
    rows,
    send_records,
    types,
)
from wire_format_tools import INSTANT, array, avro_body, avro_values, logical


def test_a_null_stays_null_and_milliseconds_are_milliseconds(server):
    schema = record(note=(["string", "null"], "x"), at=logical("long", "timestamp-millis"))
    fill(server, "t", avro_values(server, schema, [{"note": None, "at": 1000}]))
    assert types(server, "t") == {"note": "string", "at": "timestamptz"}
    assert rows(server, "t") == [{"at": datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC)}]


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
