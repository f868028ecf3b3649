"""One copy: after conversion the data dir is little more than the table's Parquet files."""

import io
import subprocess

import pyarrow.parquet

from harness import GENERATOR, wait_until
from s3_tools import bytes_on_disk
from table_tools import convert, load

MB = 1000 * 1000


def test_logs_shrink_to_little_more_than_plain_parquet(server, tmp_path):
    records = 175_000
    logs = tmp_path / "logs.ndjson"
    with logs.open("wb") as output:
        subprocess.run([GENERATOR, str(records)], stdout=output, check=True)
    assert logs.stat().st_size >= 200 * MB
    server.create_table_topic("sessions")
    server.cli("produce", "sessions", logs)
    logs.unlink()
    convert(server, "sessions")

    parquet_bytes = server.describe("sessions")["table_bytes"]
    wait_until(
        lambda: bytes_on_disk(server.data_dir) <= 1.2 * parquet_bytes + 8 * MB,
        "the data dir to shrink",
        seconds=20,
    )

    listed = server.s3().list_objects_v2(Bucket="warehouse")["Contents"]
    assert sum(item["Size"] for item in listed if item["Key"].endswith(".parquet")) == parquet_bytes
    visible = load(server, "sessions").scan().to_arrow()
    assert visible.num_rows == records
    plain = io.BytesIO()
    pyarrow.parquet.write_table(visible, plain, compression="zstd")
    assert parquet_bytes <= 1.15 * plain.tell()
