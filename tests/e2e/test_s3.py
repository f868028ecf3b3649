"""The read side of S3, on the files of tables."""

from datetime import timedelta

import pyarrow.fs
import pyarrow.parquet
import pytest
import requests

from harness import Server
from s3_tools import arrow_files, failure, keys_of
from table_tools import fill, load

BUCKET = {"Bucket": "warehouse"}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("s3")).start()
    try:
        # Noise, so that one file is larger than the pieces in which it is stored and sent.
        noise = [{"id": i, "noise": f"{pow(7, i + 500, 2**1279 - 1):x}"} for i in range(20000)]
        fill(server, "big", noise)
        fill(server, "small", [{"id": 1}], [{"id": 2}], settings={"table.name": "logs.small"})
        load(server, "big"), load(server, "logs.small")
        yield server
    finally:
        server.stop()


@pytest.fixture
def s3(lake):
    return lake.s3()


@pytest.fixture
def big(lake):
    [task] = load(lake, "big").scan().plan_files()
    return BUCKET | {"Key": task.file.file_path.removeprefix("s3://warehouse/")}


def test_buckets(s3):
    assert [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]] == ["warehouse"]
    assert s3.head_bucket(**BUCKET)["BucketRegion"] == "us-east-1"
    assert s3.get_bucket_location(**BUCKET)["LocationConstraint"] is None


def test_ranges(s3, big):
    whole = s3.get_object(**big)["Body"].read()
    size = len(whole)
    assert size > 2 << 20 and whole[:4] == whole[-4:] == b"PAR1"
    assert s3.head_object(**big)["ContentLength"] == size
    for wanted, start, end in [
        ("0-0", 0, 1),
        ("65535-1048577", 65535, 1048578),
        (f"{size - 1}-", size - 1, size),
        ("-8", size - 8, size),
        (f"-{size + 1}", 0, size),
        (f"5-{size * 2}", 5, size),
    ]:
        reply = s3.get_object(**big, Range=f"bytes={wanted}")
        assert reply["ResponseMetadata"]["HTTPStatusCode"] == 206
        assert reply["ContentRange"] == f"bytes {start}-{end - 1}/{size}"
        assert reply["Body"].read() == whole[start:end]
    for ignored in ("bytes=5-2", "bytes=0-1,4-5", "bytes=-", "bytes=x-", "lines=0-1", "bytes=--1"):
        assert s3.get_object(**big, Range=ignored)["Body"].read() == whole
    for outside in (f"bytes={size}-", "bytes=-0"):
        assert failure(s3.get_object, **big, Range=outside) == (416, "InvalidRange")


def test_conditions(s3, big):
    head = s3.head_object(**big)
    etag, modified = head["ETag"], head["LastModified"]
    earlier = modified - timedelta(seconds=1)
    [listed] = s3.list_objects_v2(**BUCKET, Prefix=big["Key"])["Contents"]
    assert (listed["ETag"], listed["LastModified"]) == (etag, modified)
    for passing in [
        {"IfMatch": etag},
        {"IfMatch": "*"},
        {"IfNoneMatch": '"other"'},
        {"IfModifiedSince": earlier},
        {"IfUnmodifiedSince": modified},
        {"IfMatch": etag, "IfUnmodifiedSince": earlier},
        {"IfNoneMatch": '"other"', "IfModifiedSince": modified},
    ]:
        assert s3.get_object(**big, **passing, Range="bytes=0-3")["Body"].read() == b"PAR1"
    for changed in ({"IfMatch": '"other"'}, {"IfUnmodifiedSince": earlier}):
        assert failure(s3.get_object, **big, **changed) == (412, "PreconditionFailed")
    for unchanged in ({"IfNoneMatch": etag}, {"IfModifiedSince": modified}):
        assert failure(s3.get_object, **big, **unchanged)[0] == 304


@pytest.mark.parametrize("call", ["list_objects", "list_objects_v2"])
def test_listing_in_pages(s3, call):
    keys = keys_of(s3.list_objects_v2(**BUCKET))
    assert keys == sorted(keys) and sum(key.endswith(".parquet") for key in keys) == 3
    table = keys[-1].partition("metadata/")[0]
    for prefix in ("", "logs/", "lo", table, table + "data/_ingested_day=", "none", "é +&<"):
        for delimiter in ("", "/", "data/", "="):
            expected = set()
            for key in (key for key in keys if key.startswith(prefix)):
                at = key.find(delimiter, len(prefix)) if delimiter else -1
                expected.add(key if at < 0 else key[: at + len(delimiter)])
            for size in (1, 3, 1000):
                found = []
                pages = s3.get_paginator(call).paginate(
                    **BUCKET, Prefix=prefix, Delimiter=delimiter, MaxKeys=size
                )
                for page in pages:
                    names = keys_of(page) + [p["Prefix"] for p in page.get("CommonPrefixes", [])]
                    assert len(names) == size if page["IsTruncated"] else len(names) <= size
                    found += sorted(names)
                assert found == sorted(expected), (prefix, delimiter, size)


def test_listing_from_a_key(s3):
    keys = keys_of(s3.list_objects_v2(**BUCKET))
    assert keys_of(s3.list_objects_v2(**BUCKET, StartAfter=keys[2])) == keys[3:]
    assert keys_of(s3.list_objects(**BUCKET, Marker=keys[2][:-1])) == keys[2:]
    assert keys_of(s3.list_objects_v2(**BUCKET, StartAfter="a" * 3000)) == keys
    assert keys_of(s3.list_objects_v2(**BUCKET, Prefix="a" * 3000)) == []
    assert s3.list_objects_v2(**BUCKET, MaxKeys=0)["KeyCount"] == 0


def test_errors(s3, big):
    for key in ("missing", "k" * 3000, big["Key"] + "\0", "default/", "../data"):
        assert failure(s3.get_object, **BUCKET, Key=key) == (404, "NoSuchKey")
    assert failure(s3.head_object, **BUCKET, Key="missing")[0] == 404
    assert failure(s3.get_object, Bucket="other", Key="k") == (404, "NoSuchBucket")
    assert failure(s3.list_objects_v2, Bucket="other") == (404, "NoSuchBucket")
    assert failure(s3.list_objects_v2, **BUCKET, MaxKeys=-1) == (400, "InvalidArgument")
    assert failure(s3.get_object_acl, **big) == (501, "NotImplemented")
    assert failure(s3.get_bucket_lifecycle_configuration, **BUCKET) == (501, "NotImplemented")


def test_a_presigned_url(s3, big):
    url = s3.generate_presigned_url("get_object", big)
    assert requests.get(url, headers={"Range": "bytes=0-3"}, timeout=60).content == b"PAR1"


def test_pyarrow_walks_and_reads(lake, big):
    files = arrow_files(lake)
    found = files.get_file_info(pyarrow.fs.FileSelector("warehouse", recursive=True))
    assert sorted(info.path for info in found if info.is_file) == [
        f"warehouse/{key}" for key in keys_of(lake.s3().list_objects_v2(**BUCKET))
    ]
    assert files.get_file_info("warehouse/logs").type == pyarrow.fs.FileType.Directory
    assert files.get_file_info("warehouse/none").type == pyarrow.fs.FileType.NotFound
    table = pyarrow.parquet.read_table(f"warehouse/{big['Key']}", filesystem=files, columns=["id"])
    assert table["id"].to_pylist() == list(range(20000))
