"""Talks to the schema registry, and makes Protobuf classes with protoc."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import requests
from confluent_kafka.schema_registry import SchemaRegistryClient
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.type import date_pb2, money_pb2, timeofday_pb2

CONTENT_TYPE = {"Content-Type": "application/vnd.schemaregistry.v1+json"}


def client_of(server):
    return SchemaRegistryClient({"url": f"{server.url}/registry"})


def call(server, method, path, body=None):
    """The status and the JSON of the reply."""
    data = None if body is None else json.dumps(body)
    url = f"{server.url}/registry/{path}"
    reply = requests.request(method, url, data=data, headers=CONTENT_TYPE, timeout=60)
    return reply.status_code, reply.json()


def ok(server, method, path, body=None):
    status, reply = call(server, method, path, body)
    assert status == 200, reply
    return reply


def code(server, method, path, body=None):
    """Confluent's code for a refusal, which starts with the status."""
    status, reply = call(server, method, path, body)
    assert status != 200 and str(reply["error_code"]).startswith(str(status)), reply
    return reply["error_code"]


def body_of(schema, kind="AVRO", **more):
    text = schema if kind == "PROTOBUF" else json.dumps(schema)
    return {"schema": text, "schemaType": kind} | more


def register(server, subject, schema, kind="AVRO", **more):
    return ok(server, "POST", f"subjects/{subject}/versions", body_of(schema, kind, **more))["id"]


def framed(schema_id, body):
    return b"\0" + schema_id.to_bytes(4, "big") + body


def record(record_name="R", /, **fields):
    """An Avro record. A field is a type, or a pair of type and default."""
    listed = [
        {"name": name, "type": kind[0], "default": kind[1]}
        if isinstance(kind, tuple)
        else {"name": name, "type": kind}
        for name, kind in fields.items()
    ]
    return {"type": "record", "name": record_name, "fields": listed}


def compile_proto(files):
    """Gives a function from a message's full name to its class. `files` has texts by name."""
    known = descriptor_pb2.FileDescriptorSet()
    for module in (date_pb2, money_pb2, timeofday_pb2):
        known.file.add().ParseFromString(module.DESCRIPTOR.serialized_pb)
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        Path(folder, "known").write_bytes(known.SerializeToString())
        flags = ["-I.", "--descriptor_set_in=known", "--include_imports", "-oall"]
        subprocess.run([Path(sys.prefix, "bin/protoc"), *flags, *files], cwd=folder, check=True)
        compiled = descriptor_pb2.FileDescriptorSet.FromString(Path(folder, "all").read_bytes())
    pool = descriptor_pool.DescriptorPool()
    for file in compiled.file:
        pool.Add(file)
    return lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
