"""Conversion per core of the same session logs as JSON, JSON Schema, Avro and Protobuf."""

import argparse
import json
import subprocess
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from statistics import median
from typing import Any

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from brokers import as_broker, empty_folder, run_streamlake
from harness import GENERATOR, ROOT, Server
from measures import TOPIC, Cost, Stopwatch, convert_all, expect
from registry_tools import compile_proto, framed, record, register
from report import describe_machine, judge

PARTITIONS = 4
BAR = 0.8  # a schema must not cost much more than inferring one does
# Each kind of field, in JSON Schema, Avro and Protobuf.
KINDS: dict[str, tuple[Any, Any, str]] = {
    "str": ({"type": "string"}, "string", "string"),
    "int": ({"type": "integer"}, "long", "int64"),
    "float": ({"type": "number"}, "double", "double"),
    "bool": ({"type": "boolean"}, "boolean", "bool"),
    "optional": ({"type": ["integer", "null"]}, ["null", "long"], "optional int64"),
    "time": (
        {"type": "string", "format": "date-time"},
        {"type": "long", "logicalType": "timestamp-micros"},
        "google.protobuf.Timestamp",
    ),
}
CONTEXT = SerializationContext(TOPIC, MessageField.VALUE)
Kinds = dict[str, str]
Encoder = Callable[[bytes], bytes]


def kinds_of(line: bytes) -> Kinds:
    kinds = {name: type(value).__name__ for name, value in json.loads(line).items()}
    return kinds | {"start_time": "time", "end_time": "time", "error_code": "optional"}


def parse(line: bytes) -> dict[str, Any]:
    fields: dict[str, Any] = json.loads(line)
    for name in ("start_time", "end_time"):
        fields[name] = datetime.fromisoformat(fields[name])
    return fields


def plain_json(server: Server, kinds: Kinds) -> Encoder:
    return lambda line: line


def json_schema(server: Server, kinds: Kinds) -> Encoder:
    """Confluent's serializer would give the same fields, and take minutes to validate them."""
    properties = {name: KINDS[kind][0] for name, kind in kinds.items()}
    schema_id = register(server, f"{TOPIC}-value", {"properties": properties}, "JSON")
    return lambda line: bytes(framed(schema_id, line))


def registry_of(server: Server) -> SchemaRegistryClient:
    return SchemaRegistryClient({"url": f"{server.url}/registry"})


def avro(server: Server, kinds: Kinds) -> Encoder:
    schema = record("Session", **{name: KINDS[kind][1] for name, kind in kinds.items()})
    serializer = AvroSerializer(registry_of(server), json.dumps(schema))
    return lambda line: serializer(parse(line), CONTEXT) or b""


def protobuf(server: Server, kinds: Kinds) -> Encoder:
    fields = [f"{KINDS[kinds[name]][2]} {name} = {n};" for n, name in enumerate(kinds, 1)]
    text = 'syntax = "proto3"; import "google/protobuf/timestamp.proto";'
    text += f"message Session {{ {' '.join(fields)} }}"
    session = compile_proto({"session.proto": text})("Session")
    serializer = ProtobufSerializer(session, registry_of(server))
    return lambda line: serializer(session(**parse(line)), CONTEXT) or b""


FORMATS = {"JSON": plain_json, "JSON Schema": json_schema, "Avro": avro, "Protobuf": protobuf}


def measure(server: Server, values: list[bytes]) -> tuple[Cost, int]:
    """The cost of converting them, and the bytes of the table."""
    broker = as_broker(server)
    broker.create_topic(TOPIC, PARTITIONS, {})
    producer = server.producer(
        queue_buffering_max_messages=0, linger_ms=10, enable_idempotence=True
    )
    for number, value in enumerate(values):
        producer.produce(TOPIC, value, partition=number * PARTITIONS // len(values))
    expect("records left unsent", producer.flush(300), 0)
    stopwatch = Stopwatch(broker.cpu_seconds)
    convert_all(server, len(values))
    cost = stopwatch.read(sum(map(len, values)))
    typed = server.sql(f"select count(end_time) as n from {TOPIC} where _raw is null")
    expect("rows with typed columns", typed, [{"n": len(values)}])
    return cost, server.describe(TOPIC)["table_bytes"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=400_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=FORMATS, default=list(FORMATS))
    parser.add_argument("--scratch", type=Path, default=ROOT / "build/bench-formats")
    given = parser.parse_args()
    lines = subprocess.check_output([GENERATOR, str(given.records)]).splitlines()
    values: dict[str, list[bytes]] = {}
    rates: dict[str, list[float]] = {name: [] for name in given.only}
    with empty_folder(given.scratch) as scratch:
        print(describe_machine(scratch))
        for name in given.only * given.rounds:
            with run_streamlake(scratch / "streamlake", {}) as server:
                encode = FORMATS[name](server, kinds_of(lines[0]))
                encode(lines[0])  # registers the schema, which gets the same id in every round
                values[name] = values.get(name) or [encode(line) for line in lines]
                cost, table_bytes = measure(server, values[name])
            rates[name].append(cost.core_rate / cost.bytes * len(lines))
            print(
                f"{name:<12}{cost.bytes / len(lines):6.0f} B a record,"
                f"{table_bytes / len(lines):5.0f} in the table"
                f"{cost.core_rate / 1e6:6.0f} MB/CPU-s{rates[name][-1]:9.0f} records/CPU-s",
                flush=True,
            )
    for name, found in rates.items():
        print(f"{name:<12} median {median(found):9.0f} records/CPU-s")
    for name in rates if "JSON" in rates else []:
        ratios = [ours / plain for ours, plain in zip(rates[name], rates["JSON"], strict=True)]
        if name != "JSON":
            judge(f"{name}: records per core / plain JSON's", median(ratios), BAR)


if __name__ == "__main__":
    main()
