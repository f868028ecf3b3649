"""Versions of objects, and snapshots and clones of buckets, through boto3 and rclone."""

import itertools
import json
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow
import pyarrow.parquet
import pytest
from botocore.exceptions import ClientError

from bucket_model import Model
from cluster import Cluster
from harness import Server, problem_of, wait_until
from s3_tools import body_of, bytes_on_disk, failure, keys_of, rclone_of, set_versioning

MIB = 1 << 20
ROWS = pyarrow.table({"n": [1, 2, 3]})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    running = Server(tmp_path_factory.mktemp("versions")).start()
    yield running
    running.stop()


@pytest.fixture(scope="module")
def s3(server):
    return server.s3()


@pytest.fixture
def bucket(s3):
    name = f"bucket-{random.getrandbits(48):x}"
    s3.create_bucket(Bucket=name)
    return name


def headers_of(call, **arguments):
    with pytest.raises(ClientError) as caught:
        call(**arguments)
    return caught.value.response["ResponseMetadata"]["HTTPHeaders"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("STREAMLAKE_TEST_SEEDS", 2))))
def test_seeded_work_agrees_with_a_model(server, seed):
    model = Model([server], seed)
    model.work(100)
    server.kill()
    server.start()
    model.work(100)
    model.finish()


def test_the_nodes_of_a_cluster_agree_with_the_model_and_leave_no_key(services, tmp_path):
    with Cluster(services, tmp_path, relayed=False) as cluster:
        model = Model(cluster.add_nodes(2), 1000)
        model.work(100)
        model.finish()
        left = "SELECT key FROM streamlake_meta WHERE position(substr(key, 1, 1) IN 'boqOX') > 0"
        wait_until(lambda: not services.postgres.sql(left, cluster.database), "the sweep")


def test_delete_markers(s3, bucket):
    key = {"Bucket": bucket, "Key": "k"}
    assert "VersionId" not in s3.put_object(**key, Body=b"from before")
    set_versioning(s3, bucket)
    assert s3.get_bucket_versioning(Bucket=bucket)["Status"] == "Enabled"
    assert s3.head_object(**key)["VersionId"] == "null"
    marker = s3.delete_object(**key)["VersionId"]
    told = {"x-amz-delete-marker": "true", "x-amz-version-id": marker}
    assert headers_of(s3.head_object, **key).items() >= told.items()
    assert failure(s3.get_object, **key, VersionId=marker) == (405, "MethodNotAllowed")
    assert failure(s3.get_object, **key, VersionId="0" * 32) == (404, "NoSuchVersion")
    assert failure(s3.get_object, **key, VersionId="") == (400, "InvalidArgument")
    assert failure(s3.copy_object, **key, CopySource=key) == (404, "NoSuchKey")
    source = key | {"VersionId": marker}
    assert failure(s3.copy_object, **key, CopySource=source) == (400, "InvalidRequest")
    assert failure(s3.delete_object, **key, VersionId="null", IfMatch='"0"')[0] == 412
    assert failure(s3.delete_object, Bucket=bucket, Key="k" * 1025) == (400, "KeyTooLongError")
    newer = s3.put_object(**key, IfNoneMatch="*")["VersionId"]
    assert s3.delete_object(**key, VersionId=marker)["DeleteMarker"]
    assert "DeleteMarker" not in s3.delete_object(**key, VersionId=newer)
    assert body_of(s3, **key) == b"from before"


def test_each_version_has_its_own_tags_and_parts(s3, bucket):
    key = {"Bucket": bucket, "Key": "k"}
    set_versioning(s3, bucket)
    old = key | {"VersionId": s3.put_object(**key, Body=b"old", Tagging="a=1")["VersionId"]}
    s3.put_object(**key, Body=b"between")
    upload = key | {"UploadId": s3.create_multipart_upload(**key)["UploadId"]}
    part = s3.upload_part_copy(**upload, PartNumber=1, CopySource=old)
    assert part["CopySourceVersionId"] == old["VersionId"]
    parts = {"Parts": [{"PartNumber": 1, "ETag": part["CopyPartResult"]["ETag"]}]}
    [newest] = {
        s3.complete_multipart_upload(**upload, MultipartUpload=parts)["VersionId"] for _ in "12"
    }
    assert body_of(s3, **key, VersionId=newest) == b"old"

    tags = [{"Key": "b", "Value": "2"}]
    assert s3.put_object_tagging(**key, Tagging={"TagSet": tags})["VersionId"] == newest
    assert s3.get_object_tagging(**old)["TagSet"] == [{"Key": "a", "Value": "1"}]
    assert s3.delete_object_tagging(**old)["VersionId"] == old["VersionId"]
    assert [s3.get_object_tagging(**it)["TagSet"] for it in (old, key)] == [[], tags]
    assert len(s3.list_object_versions(Bucket=bucket)["Versions"]) == 3


def test_a_listing_goes_on_after_its_versions_are_deleted(s3, bucket):
    s3.put_object(Bucket=bucket, Key="a")
    for status in ("Enabled", "Suspended", "Enabled"):
        set_versioning(s3, bucket, status)
        for key in "abab":
            s3.put_object(Bucket=bucket, Key=key)
    for page in s3.get_paginator("list_object_versions").paginate(Bucket=bucket, MaxKeys=1):
        [version] = page["Versions"]
        s3.delete_object(Bucket=bucket, Key=version["Key"], VersionId=version["VersionId"])
    s3.delete_bucket(Bucket=bucket)


def test_rclone_sees_versions_and_snapshots(server, bucket, tmp_path):
    rclone, remote = rclone_of(server), f"lake:{bucket}"
    assert b"Enabled" in rclone("backend", "versioning", remote, "Enabled")
    (tmp_path / "f.txt").write_text("first")
    rclone("sync", tmp_path, remote)
    server.cli("bucket", "snapshot", bucket, "rclone-snap")
    (tmp_path / "f.txt").write_text("the second")
    rclone("sync", tmp_path, remote)
    listed = json.loads(rclone("lsjson", "--s3-versions", remote))
    assert sorted(item["Size"] for item in listed) == [5, 10]
    rclone("backend", "cleanup-hidden", remote)
    assert rclone("lsf", "--s3-versions", remote) == b"f.txt\n"
    rclone("sync", "lake:rclone-snap", remote)
    assert rclone("cat", remote) == b"first"
    server.cli("bucket", "delete", "rclone-snap")
    rclone("purge", remote)
    assert bucket.encode() not in rclone("lsf", "lake:")


def test_a_snapshot_is_read_only_and_mistakes_are_explained(server, s3, bucket):
    def problem(*words):
        return problem_of(server.cli("bucket", *words, check=False))

    s3.put_object(Bucket=bucket, Key="k", Body=b"kept", Metadata={"a": "b"})
    server.cli("bucket", "snapshot", bucket, "frozen")
    key = {"Bucket": "frozen", "Key": "k"}
    for call, arguments in [
        (s3.put_object, key),
        (s3.copy_object, key | {"CopySource": key}),
        (s3.create_multipart_upload, key),
        (s3.delete_object, key),
        (s3.delete_object, key | {"VersionId": "null"}),
        (s3.delete_object_tagging, key),
        (s3.rename_object, key | {"Key": "other", "RenameSource": "frozen/k"}),
        (s3.delete_objects, {"Bucket": "frozen", "Delete": {"Objects": [{"Key": "k"}]}}),
        (set_versioning, {"s3": s3, "bucket": "frozen"}),
    ]:
        assert failure(call, **arguments) == (403, "AccessDenied")
    assert failure(s3.delete_bucket, Bucket="frozen") == (409, "BucketNotEmpty")
    s3.delete_object(Bucket=bucket, Key="k")
    assert s3.head_object(**key)["Metadata"] == {"a": "b"}

    assert "has snapshots" in problem("delete", bucket)
    assert "not a snapshot" in problem("clone", bucket, "other")
    assert "a snapshot already" in problem("snapshot", "frozen", "other")
    assert "already exists" in problem("snapshot", bucket, "warehouse")
    assert "lower-case" in problem("snapshot", bucket, "No/Good")
    assert "does not exist" in problem("snapshot", "none", "other")
    assert "table clone" in problem("snapshot", "warehouse", "other")
    assert failure(set_versioning, s3=s3, bucket="warehouse") == (409, "InvalidBucketState")

    server.cli("bucket", "clone", "frozen", "thawed")
    assert "has clones" in problem("delete", "frozen")
    lines = server.cli("bucket", "list", "--format", "json").stdout.splitlines()
    listed = {it["name"]: (it["kind"], it["source"]) for it in map(json.loads, lines)}
    assert (listed["frozen"], listed["thawed"]) == (("snapshot", bucket), ("clone", "frozen"))
    assert failure(s3.delete_bucket, Bucket="thawed") == (409, "BucketNotEmpty")
    s3.delete_object(Bucket="thawed", Key="k")
    s3.delete_bucket(Bucket="thawed")
    s3.create_bucket(Bucket="thawed")
    s3.put_object(Bucket="thawed", Key="k")
    assert "not empty" in problem("delete", "thawed")


def test_a_snapshot_is_one_moment_under_writes(server, s3, bucket):
    """Each writer keeps renaming its one object, so every moment has one key of each."""
    stopped = threading.Event()

    def write(who):
        for n in itertools.takewhile(lambda _: not stopped.is_set(), itertools.count()):
            source = f"{bucket}/{n % 9}{who}"
            s3.rename_object(Bucket=bucket, Key=f"{(n + 1) % 9}{who}", RenameSource=source)

    for who in "abc":
        s3.put_object(Bucket=bucket, Key=f"0{who}", Body=who.encode())
    seen = {}
    with ThreadPoolExecutor() as threads:
        writers = [threads.submit(write, who) for who in "abc"]
        try:
            for name in (f"moment-{n}" for n in range(15)):
                server.admin("POST", f"buckets/{bucket}/snapshot", {"name": name})
                seen[name] = keys_of(s3.list_objects_v2(Bucket=name))
                assert sorted(body_of(s3, Bucket=name, Key=key) for key in seen[name]) == [
                    b"a",
                    b"b",
                    b"c",
                ]
        finally:
            stopped.set()
    assert [writer.result() for writer in writers] == [None] * 3
    assert len(set(map(tuple, seen.values()))) > 1
    for name in random.Random(1).sample(list(seen), len(seen)):
        assert keys_of(s3.list_objects_v2(Bucket=name)) == seen[name]
        server.admin("DELETE", f"buckets/{name}")


def test_copies_snapshots_and_clones_take_no_space_and_give_it_back(server, s3, bucket):
    def grown():
        return bytes_on_disk(server.data_dir / "pool") - start

    start, data = bytes_on_disk(server.data_dir / "pool"), random.Random(1).randbytes(16 * MIB)
    s3.put_object(Bucket=bucket, Key="0", Body=data)
    with_data = grown()
    for n in range(1, 10):
        s3.copy_object(Bucket=bucket, Key=str(n), CopySource=f"{bucket}/0")
    server.cli("bucket", "snapshot", bucket, "spare")
    server.cli("bucket", "clone", "spare", "spare-clone")
    assert grown() - with_data < MIB

    s3.put_object(Bucket="spare-clone", Key="own", Body=data)
    s3.delete_objects(Bucket=bucket, Delete={"Objects": [{"Key": str(n)} for n in range(10)]})
    assert body_of(s3, Bucket="spare-clone", Key="7") == data
    server.cli("bucket", "delete", "spare-clone")
    server.cli("bucket", "delete", "spare")
    wait_until(lambda: grown() < MIB, "the space to return")


def test_tables_in_a_bucket_keep_their_files_and_erase_tells_of_what_is_kept(server, s3, bucket):
    def unreached():
        words = ["erase", "kept.rows", "--where", "n = 2", "--format", "json"]
        return " ".join(json.loads(server.cli(*words, check=False).stdout).get("unreached", []))

    catalog = server.catalog()
    catalog.create_namespace("kept")
    table = catalog.create_table("kept.rows", ROWS.schema, location=f"s3://{bucket}/rows")
    table.append(ROWS)
    [path] = [task.file.file_path for task in table.scan().plan_files()]
    key = path.removeprefix(f"s3://{bucket}/")
    server.cli("bucket", "snapshot", bucket, "with-rows")
    with pytest.raises(Exception, match="snapshot"):
        table.add_files([f"s3://with-rows/{key}"])
    with pytest.raises(Exception, match="snapshot"):
        catalog.create_table("kept.frozen", ROWS.schema, location="s3://with-rows/other")
    assert f"the bucket {bucket} may keep" in unreached()
    assert body_of(s3, Bucket="with-rows", Key=key).startswith(b"PAR1")
    server.cli("bucket", "delete", "with-rows")
    assert "may keep" not in unreached()

    set_versioning(s3, bucket)
    [path] = [task.file.file_path for task in table.refresh().scan().plan_files()]
    file = {"Bucket": bucket, "Key": path.removeprefix(f"s3://{bucket}/")}
    for more in ({}, {"VersionId": "null"}):
        assert failure(s3.delete_object, **file, **more) == (403, "AccessDenied")
    assert "in old versions" in unreached()
    assert server.sql("SELECT sum(n) AS n FROM kept.rows") == [{"n": 4}]


def test_a_clone_does_not_take_the_place_of_a_tables_former_bucket(server, s3, bucket):
    catalog = server.catalog()
    catalog.create_namespace("former")
    for name in ("former-home", "former-files"):
        s3.create_bucket(Bucket=name)
    table = catalog.create_table("former.rows", ROWS.schema, location="s3://former-home/rows")
    with table.io.new_output("s3://former-files/rows.parquet").create() as file:
        pyarrow.parquet.write_table(ROWS, file)
    table.add_files(["s3://former-files/rows.parquet"])
    catalog.drop_table("former.rows")
    server.cli("bucket", "snapshot", bucket, "newcomer")
    for name in ("former-home", "former-files"):
        for key in keys_of(s3.list_objects_v2(Bucket=name)):
            s3.delete_object(Bucket=name, Key=key)
        s3.delete_bucket(Bucket=name)
        for words in (("snapshot", bucket), ("clone", "newcomer")):
            assert "former bucket" in problem_of(server.cli("bucket", *words, name, check=False))
    server.cli("bucket", "clone", "newcomer", "former")
