"""Makes Avro schemas and values in the registry's wire format, and reads their residues."""

import io
import uuid
from datetime import UTC, datetime

import fastavro
import pyarrow.parquet
from confluent_kafka.serialization import MessageField, SerializationContext

from registry_tools import framed, register
from table_tools import (
    load,
)

VALUE = SerializationContext("t", MessageField.VALUE)
INSTANT = datetime(2026, 3, 31, 3, 17, 37, 260514, UTC)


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
