"""Writes to tables as another engine does: through PyIceberg, or with hand-made commits."""

import io
import random
import time
import uuid

import pyarrow
import pyarrow.parquet
import requests
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.typedef import Record

from engine_tools import DeleteManifestWriter, with_ids
from harness import wait_until

PLAIN = pyarrow.schema([("id", pyarrow.int64()), ("kind", pyarrow.string())])


def rest(server, method, path, body=None):
    return requests.request(method, f"{server.url}/v1/{path}", json=body, timeout=60)


def commit(server, name, updates, requirements=()):
    body = {"requirements": list(requirements), "updates": updates}
    return rest(server, "POST", f"namespaces/default/tables/{name}", body)


def outcome(reply):
    error = reply.json()["error"]
    assert error["code"] == reply.status_code
    return reply.status_code, error["type"]


def plain_rows(ids, kind="a"):
    return pyarrow.table({"id": list(ids), "kind": [kind] * len(ids)}, schema=PLAIN)


def create(server, name, *files, **properties):
    """A table with a commit for each list of ids. In properties, '_' stands for '.'."""
    dotted = {key.replace("_", "."): str(value) for key, value in properties.items()}
    table = server.catalog().create_table(f"default.{name}", PLAIN, properties=dotted)
    for ids in files:
        table.append(plain_rows(ids))
    return table


def ids(table, **scan):
    return sorted(table.refresh().scan(**scan).to_arrow()["id"].to_pylist())


def sql_ids(server, source):
    return [row["id"] for row in server.sql(f"SELECT id FROM {source} ORDER BY id")]


def plan(server, name, **request):
    return server.admin("POST", f"tables/default/{name}/plan", request)


def objects(server, table):
    """The locations of all that is in the table's folder."""
    prefix = table.location().removeprefix("s3://warehouse/") + "/"
    listed = server.s3().list_objects_v2(Bucket="warehouse", Prefix=prefix)
    return {f"s3://warehouse/{item['Key']}" for item in listed.get("Contents", [])}


def reachable(table):
    """The locations of all that its metadata names."""
    found = {table.refresh().metadata_location}
    found |= {entry.metadata_file for entry in table.metadata.metadata_log}
    for snapshot in table.snapshots():
        found.add(snapshot.manifest_list)
        for manifest in snapshot.manifests(table.io):
            found.add(manifest.manifest_path)
            found |= {e.data_file.file_path for e in manifest.fetch_manifest_entry(table.io)}
    return found


def await_snapshots(server, table, count):
    """Waits until that many are left, and the folder has only what they need."""
    wait_until(lambda: len(table.refresh().snapshots()) == count, "snapshots to expire")
    wait_until(lambda: objects(server, table) == reachable(table), "files to be deleted")


def put(server, location, data):
    key = location.removeprefix("s3://warehouse/")
    server.s3().put_object(Bucket="warehouse", Key=key, Body=data)
    return location


def write_file(server, table, columns, content=DataFileContent.DATA, partition=(), **entry):
    """`columns` maps each (name, field id) to its values."""
    rows = with_ids(
        {name: values for (name, _), values in columns.items()}, [n for _, n in columns]
    )
    data = io.BytesIO()
    pyarrow.parquet.write_table(rows, data)
    described = {
        "content": content,
        "file_path": put(
            server, f"{table.location()}/data/{uuid.uuid4()}.parquet", data.getvalue()
        ),
        "file_format": FileFormat.PARQUET,
        "partition": Record(*partition),
        "record_count": len(rows),
        "file_size_in_bytes": data.tell(),
    }
    return DataFile.from_args(**described | entry)


def position_deletes(server, table, path, positions, partition=()):
    columns = {("file_path", 2147483546): [path] * len(positions), ("pos", 2147483545): positions}
    return write_file(server, table, columns, DataFileContent.POSITION_DELETES, partition)


def equality_deletes(server, table, ids, partition=()):
    content = DataFileContent.EQUALITY_DELETES
    return write_file(server, table, {("id", 1): ids}, content, partition, equality_ids=[1])


def snapshot_adding(table, files, spec_id=None, codec="deflate", relisted=None):
    """Writes the manifests of a child of main's head, and returns the updates that commit it. With
    `relisted`, it has only these files, which were there from that sequence number on."""
    metadata = table.refresh().metadata
    parent = table.current_snapshot()
    number, sequence = random.getrandbits(62), metadata.last_sequence_number + 1
    spec = table.spec() if spec_id is None else table.specs()[spec_id]
    manifests = list(parent.manifests(table.io)) if parent and relisted is None else []
    for index, file in enumerate(files):
        kind = ManifestWriterV2 if file.content == DataFileContent.DATA else DeleteManifestWriter
        output = table.io.new_output(f"{table.location()}/metadata/{number}-{index}.avro")
        with kind(spec, table.schema(), output, number, codec) as writer:
            numbers = {"sequence_number": relisted, "file_sequence_number": relisted}
            entry = ManifestEntry.from_args(
                status=ManifestEntryStatus.ADDED, snapshot_id=number, data_file=file, **numbers
            )
            (writer.add if relisted is None else writer.existing)(entry)
        manifests.append(writer.to_manifest_file())
    path = f"{table.location()}/metadata/list-{number}.avro"
    parent_id = parent and parent.snapshot_id
    with write_manifest_list(
        2, table.io.new_output(path), number, parent_id, sequence, codec
    ) as out:
        out.add_manifests(manifests)
    snapshot = {
        "snapshot-id": number,
        "sequence-number": sequence,
        "timestamp-ms": int(time.time() * 1000),
        "manifest-list": path,
        "schema-id": metadata.current_schema_id,
        "summary": {"operation": "overwrite"},
    } | ({"parent-snapshot-id": parent_id} if parent else {})
    return [{"action": "add-snapshot", "snapshot": snapshot}, set_ref("main", number)]


def set_ref(name, snapshot_id, kind="branch", **limits):
    ref = {"action": "set-snapshot-ref", "ref-name": name, "snapshot-id": snapshot_id, "type": kind}
    return ref | {key.replace("_", "-"): value for key, value in limits.items()}


def at_head(table):
    head = table.current_snapshot()
    return {
        "type": "assert-ref-snapshot-id",
        "ref": "main",
        "snapshot-id": head and head.snapshot_id,
    }


def add_files(server, table, *files, **options):
    reply = commit(server, table.name()[-1], snapshot_adding(table, files, **options))
    assert reply.status_code == 200, reply.text


def data_paths(table):
    return [task.file.file_path for task in table.refresh().scan().plan_files()]
