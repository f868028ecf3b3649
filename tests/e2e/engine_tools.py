"""Values of every Iceberg type, and files committed as other engines would."""

import datetime
import uuid
from decimal import Decimal

import pyarrow
import pyarrow.compute
import pyarrow.parquet
from pyiceberg import manifest
from pyiceberg.table import snapshots, update
from pyiceberg.typedef import Record

UTC = datetime.UTC
ID = "f79c3e09-677c-4bbd-a479-3f349cb785e7"
# Each type, with two values as SQL and Python spell them.
SAMPLES = {
    "boolean": [("true", True), ("false", False)],
    "int": [("-2147483640", -2147483640), ("34", 34)],
    "long": [("9007199254740993", 9007199254740993), ("-1", -1)],
    "float": [("1.5", 1.5), ("-0.25", -0.25)],
    "double": [("0.1", 0.1), ("-1e300", -1e300)],
    "decimal(9, 2)": [("14.20", Decimal("14.20")), ("-5.00", Decimal("-5.00"))],
    "decimal(18, 18)": [(f"0.{128:018}", Decimal("1.28e-16")), ("0", Decimal("0e-18"))],
    "decimal(38, 1)": [(f"-{'9' * 26}.5", Decimal(f"-{'9' * 26}.5")), ("-12.9", Decimal("-12.9"))],
    "date": [
        ("'2017-11-16'", datetime.date(2017, 11, 16)),
        ("'1969-12-31'", datetime.date(1969, 12, 31)),
    ],
    "time": [("'22:31:08.000001'", datetime.time(22, 31, 8, 1)), ("'00:00'", datetime.time())],
    "timestamp": [
        ("'2017-11-16 22:31:08'", datetime.datetime(2017, 11, 16, 22, 31, 8)),
        ("'1969-12-31 23:59:59.999999'", datetime.datetime(1969, 12, 31, 23, 59, 59, 999999)),
    ],
    "timestamptz": [
        ("'2017-12-31 23:31:08-08'", datetime.datetime(2018, 1, 1, 7, 31, 8, tzinfo=UTC)),
        ("'1900-01-01 00:30:00Z'", datetime.datetime(1900, 1, 1, 0, 30, tzinfo=UTC)),
    ],
    "string": [("'é漢😀 iceberg'", "é漢😀 iceberg"), ("''", "")],
    "uuid": [(f"'{ID}'", uuid.UUID(ID)), (f"'{uuid.UUID(int=1)}'", uuid.UUID(int=1))],
    "fixed(3)": [(r"'\x00\x01\xFF'", b"\0\1\xff"), ("'abc'", b"abc")],
    "binary": [(r"'\xFF\x00abc'", b"\xff\0abc"), ("''", b"")],
}
COLUMNS = {f"c{i}": kind for i, kind in enumerate(SAMPLES)}


def cast(kind, text):
    duckdb_kind = {"fixed(3)": "blob"}.get(kind, kind)
    return f"cast({text} as {duckdb_kind})"


def upload(table, rows):
    path = f"{table.location()}/data/{uuid.uuid4()}.parquet"
    with table.io.new_output(path).create() as file:
        pyarrow.parquet.write_table(rows, file)
    return path


def describe_file(table, rows, partition, **members):
    path = upload(table, rows)
    file = manifest.DataFile.from_args(
        file_path=path,
        file_format=manifest.FileFormat.PARQUET,
        partition=Record(*partition),
        record_count=len(rows),
        file_size_in_bytes=len(table.io.new_input(path)),
        **members,
    )
    file.spec_id = table.spec().spec_id
    return file


class DeleteManifestWriter(manifest.ManifestWriterV2):
    def content(self):
        return manifest.ManifestContent.DELETES

    @property
    def _meta(self):
        return super()._meta | {"content": "deletes"}


def commit_deletes(table, rows, equality_ids=None, partition=()):
    """Commits a delete file as a merge-on-read engine would. PyIceberg has no call for it."""
    parent = table.refresh().current_snapshot()
    number, new_id = parent.sequence_number + 1, table.metadata.new_snapshot_id()
    kinds = manifest.DataFileContent
    content = kinds.EQUALITY_DELETES if equality_ids else kinds.POSITION_DELETES
    file = describe_file(table, rows, partition, content=content, equality_ids=equality_ids)
    output = table.io.new_output(f"{table.location()}/metadata/{uuid.uuid4()}.avro")
    with DeleteManifestWriter(table.spec(), table.schema(), output, new_id, "null") as writer:
        writer.add(manifest.ManifestEntry.from_args(snapshot_id=new_id, data_file=file))
    listing = table.io.new_output(f"{table.location()}/metadata/snap-{new_id}.avro")
    with manifest.write_manifest_list(
        2, listing, new_id, parent.snapshot_id, number, "null"
    ) as out:
        out.add_manifests([writer.to_manifest_file(), *parent.manifests(table.io)])
    snapshot = snapshots.Snapshot(
        snapshot_id=new_id,
        parent_snapshot_id=parent.snapshot_id,
        sequence_number=number,
        manifest_list=listing.location,
        summary=snapshots.Summary(snapshots.Operation.DELETE),
        schema_id=table.schema().schema_id,
    )
    main = update.SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=new_id)
    table.catalog.commit_table(table, (), (update.AddSnapshotUpdate(snapshot=snapshot), main))


def with_ids(columns, ids):
    rows = pyarrow.table(columns)
    fields = zip(rows.schema, ids, strict=True)
    return rows.cast(
        pyarrow.schema(f.with_metadata({"PARQUET:field_id": str(i)}) for f, i in fields)
    )
