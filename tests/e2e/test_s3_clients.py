"""Everyday tools against S3, and what large objects cost the server."""

import io
import json
import os
import random
import re
from pathlib import Path

import pyarrow
import pyarrow.dataset
import pyarrow.fs
from boto3.s3.transfer import TransferConfig

from harness import wait_until
from s3_tools import arrow_files, bytes_on_disk, keys_of, rclone_of

MIB = 1 << 20
NOISE = random.Random(2).randbytes(12 * MIB)


def test_pyarrow_writes_a_data_set(server):
    files = arrow_files(server, allow_bucket_creation=True, allow_bucket_deletion=True)
    files.create_dir("sets/a")
    table = pyarrow.table({"id": range(1000), "kind": [f"k {i % 3}+" for i in range(1000)]})
    layout = {"filesystem": files, "format": "parquet"}
    pyarrow.dataset.write_dataset(
        table, "sets/a", partitioning=["kind"], partitioning_flavor="hive", **layout
    )
    found = pyarrow.dataset.dataset("sets/a", partitioning="hive", **layout).to_table()
    assert found.sort_by("id") == table

    with files.open_output_stream("sets/big", metadata={"Content-Type": "a/b"}) as stream:
        stream.write(NOISE)
    files.open_output_stream("sets/empty").close()
    files.move("sets/big", "sets/moved")
    with files.open_input_file("sets/moved") as stream:
        assert stream.read() == NOISE and stream.metadata()["Content-Type"] == b"a/b"
    files.delete_dir("sets/a")
    assert keys_of(server.s3().list_objects_v2(Bucket="sets")) == ["empty", "moved"]
    files.delete_dir("sets")
    assert files.get_file_info("sets").type == pyarrow.fs.FileType.NotFound


def test_rclone_syncs_a_tree(server, tmp_path):
    rclone = rclone_of(server)
    tree = tmp_path / "tree"
    (tree / "a b/é").mkdir(parents=True)
    contents = {"big": NOISE, "empty": b"", "a b/x+y=%20": b"1", "a b/é/&<": b"2", "gone": b"3"}
    for name, data in contents.items():
        (tree / name).write_bytes(data)
    rclone("sync", tree, "lake:first")
    (tree / "gone").unlink()
    os.utime(tree / "empty", (1e9, 1e9))
    rclone("sync", tree, "lake:first")
    rclone("check", tree, "lake:first")
    [listed] = json.loads(rclone("lsjson", "lake:first/empty"))
    assert listed["ModTime"].startswith("2001-09-0")

    rclone("move", "lake:first", "lake:second/moved")
    rclone("check", "--download", tree, "lake:second/moved")
    rclone("rmdir", "lake:first")
    rclone("purge", "lake:second")
    assert rclone("lsf", "lake:") == b"warehouse/\n"


def peak_memory(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) << 10


def test_large_objects_take_little_memory_and_are_stored_once(start_server):
    server = start_server()
    s3, key, data = server.s3(), {"Bucket": "warehouse", "Key": "large"}, NOISE * 20
    s3.put_object(**key, Body=NOISE)
    before = peak_memory(server)
    s3.put_object(**key, Body=data)
    assert s3.get_object(**key)["Body"].read() == data
    assert peak_memory(server) - before < len(data) / 4
    s3.delete_object(**key)

    data = NOISE * 4
    s3.upload_fileobj(io.BytesIO(data), **key, Config=TransferConfig(max_concurrency=6))
    upload = key | {"UploadId": s3.create_multipart_upload(**key)["UploadId"]}
    s3.upload_part(**upload, PartNumber=1, Body=NOISE)
    s3.abort_multipart_upload(**upload)
    for name in "abc":
        s3.copy_object(**key | {"Key": name}, CopySource=key)
    wait_until(lambda: bytes_on_disk(server.data_dir) < len(data) + 8 * MIB, "one copy")
    server.restart()
    back = io.BytesIO()
    s3.download_fileobj("warehouse", "c", back)
    assert back.getvalue() == data
    under_way = s3.get_object(**key)["Body"]
    names = [{"Key": name} for name in ("a", "b", "c", "large")]
    s3.delete_objects(Bucket="warehouse", Delete={"Objects": names})
    before = bytes_on_disk(server.data_dir)
    s3.put_object(**key, Body=NOISE), s3.delete_object(**key)
    wait_until(lambda: bytes_on_disk(server.data_dir) < before + MIB, "a round of reclaiming")
    assert under_way.read() == data
    wait_until(lambda: bytes_on_disk(server.data_dir) < 8 * MIB, "the space to return")
