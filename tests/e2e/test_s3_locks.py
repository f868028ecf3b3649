"""S3's Object Lock, and the rights around locks and snapshots. The clients are administrators
unless a test says otherwise."""

import datetime
import json
import struct

import pyarrow
import pytest
import requests

from backup_tools import back_up, restore
from harness import Server, acl_of, problem_of, wait_until, wipe
from holdings import pool
from s3_tools import body_of, failure, set_versioning

DENIED = (403, "AccessDenied")
BYPASS = {"BypassGovernanceRetention": True}
DATA = bytes(range(256)) * 1024
NOW = datetime.datetime.now(datetime.UTC).replace(microsecond=0)


def days(count):
    return NOW + datetime.timedelta(days=count)


def retention(mode, count=30):
    return {"Mode": mode, "RetainUntilDate": days(count)}


def lock_headers(mode, count=30):
    return {"ObjectLockMode": mode, "ObjectLockRetainUntilDate": days(count)}


LOCKS = {
    "compliance": lock_headers("COMPLIANCE"),
    "governance": lock_headers("GOVERNANCE"),
    "held": {"ObjectLockLegalHoldStatus": "ON"},
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    settings = {"auth.enable": "true", "s3.governance.bypass": "true"}
    running = Server(tmp_path_factory.mktemp("locks"), settings).start()
    yield running
    running.stop()


@pytest.fixture(scope="module")
def s3(server):
    return server.s3()


def put(s3, bucket, key, **options):
    reply = s3.put_object(Bucket=bucket, Key=key, Body=DATA, **options)
    return {"Bucket": bucket, "Key": key, "VersionId": reply["VersionId"]}


def fill_vault(s3, bucket):
    s3.create_bucket(Bucket=bucket, ObjectLockEnabledForBucket=True)
    return {name: put(s3, bucket, name, **lock) for name, lock in LOCKS.items()}


def set_default(s3, bucket, **rule):
    more = {"Rule": {"DefaultRetention": rule}} if rule else {}
    configuration = {"ObjectLockEnabled": "Enabled"} | more
    s3.put_object_lock_configuration(Bucket=bucket, ObjectLockConfiguration=configuration)
    return configuration


def check_intact(s3, version):
    reply = s3.get_object(**version)
    assert reply["Body"].read() == DATA
    assert reply.items() >= LOCKS[version["Key"]].items()
    assert failure(s3.delete_object, **version) == DENIED


def try_to_destroy(server, s3, version):
    bucket, name = version["Bucket"], version["Key"]
    key, listed = {"Bucket": bucket, "Key": name}, {"Key": name, "VersionId": version["VersionId"]}
    for more in ({}, BYPASS):
        assert failure(s3.delete_object, **version, **more) == DENIED
        reply = s3.delete_objects(Bucket=bucket, Delete={"Objects": [listed]}, **more)
        assert [error["Code"] for error in reply["Errors"]] == ["AccessDenied"]
        other = "GOVERNANCE" if name == "compliance" else "COMPLIANCE"
        for weaker in [{}, retention(name.upper(), 29), retention(other)] * (name != "held"):
            assert failure(s3.put_object_retention, **version, Retention=weaker, **more) == DENIED
    assert failure(set_versioning, s3=s3, bucket=bucket, status="Suspended")[0] == 409
    off = {"ObjectLockConfiguration": {"ObjectLockEnabled": "Disabled"}}
    assert failure(s3.put_object_lock_configuration, Bucket=bucket, **off) == (400, "MalformedXML")
    rules = {"Rules": [{"Status": "Enabled", "Filter": {}, "Expiration": {"Days": 1}}]}
    expiry = {"Bucket": bucket, "LifecycleConfiguration": rules}
    assert failure(s3.put_bucket_lifecycle_configuration, **expiry)[0] == 501
    assert failure(s3.create_bucket, Bucket=bucket)[0] == 409
    assert failure(s3.delete_bucket, Bucket=bucket) == (409, "BucketNotEmpty")
    assert "not empty" in problem_of(server.cli("bucket", "delete", bucket, check=False))

    # These succeed, but only put something on top of the version.
    s3.rename_object(Bucket=bucket, Key="moved", RenameSource=f"{bucket}/{name}")
    s3.rename_object(**key, RenameSource=f"{bucket}/moved")
    s3.copy_object(**key, CopySource=version, MetadataDirective="REPLACE")
    upload = key | {"UploadId": s3.create_multipart_upload(**key)["UploadId"]}
    part = {"PartNumber": 1, "ETag": s3.upload_part(**upload, PartNumber=1)["ETag"]}
    s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": [part]})
    s3.put_object(**key)
    s3.delete_object(**key)
    s3.delete_object(**key, VersionId="null")
    s3.delete_object_tagging(**version)
    check_intact(s3, version)


def purge_a_table_in(server, s3, bucket):
    """The server's own writes get the default retention, and its own deletes only add markers."""
    set_default(s3, bucket, Mode="COMPLIANCE", Years=1)
    catalog, rows = server.catalog(), pyarrow.table({"n": [1]})
    catalog.create_namespace("space")
    catalog.create_table("space.t", rows.schema, location=f"s3://{bucket}/t").append(rows)
    folder = {"Bucket": bucket, "Prefix": "t/"}
    files = s3.list_object_versions(**folder)["Versions"]
    assert {file["Key"].rpartition(".")[2] for file in files} == {"parquet", "avro", "json"}
    catalog.drop_table("space.t")
    server.admin("POST", "tables/space/t/purge", {})
    wait_until(lambda: "Contents" not in s3.list_objects_v2(**folder), "the purge", 20)
    for file in files:
        version = {"Bucket": bucket, "Key": file["Key"], "VersionId": file["VersionId"]}
        assert failure(s3.delete_object, **version) == DENIED
        assert len(body_of(s3, **version)) == file["Size"]


def test_nothing_destroys_a_locked_version_and_the_pool_is_kept_up(start_server, tmp_path):
    cold = [tmp_path / f"cold-{n}" for n in range(3)]
    settings = {"pool.cold.disks": ",".join(map(str, cold)), "pool.cold.redundancy": "ec:2+1"}
    server = start_server(settings | {"pool.cold.after.ms": "0", "auth.enable": "true"})
    s3 = server.s3()
    back_up(server, tmp_path / "empty")
    versions = fill_vault(s3, "vault").values()
    for version in versions:
        try_to_destroy(server, s3, version)
    url = f"{server.s3_url}/vault/compliance"
    signed = s3.generate_presigned_url("delete_object", next(iter(versions)))
    assert signed.startswith(url) and requests.delete(signed, timeout=60).status_code == 403

    put(s3, "vault", "plain")
    server.admin("POST", "buckets/vault/snapshot", {"name": "before"})
    purge_a_table_in(server, s3, "vault")

    assert pool(server, "repair")["pools"][1]["data_bytes"] > 3 * len(DATA)
    piece = max(cold[0].glob("plog*"), key=lambda path: path.stat().st_size)
    with piece.open("r+b") as file:
        file.write(b"rot")
    assert pool(server, "scrub")["damaged_pieces_found"] == 1
    wipe(cold[1])
    server.kill()
    back_up(server.start(), tmp_path / "backup")
    restore(restored := start_server(), tmp_path / "backup")
    for client in (s3, restored.s3()):
        assert body_of(client, Bucket="before", Key="plain") == DATA
        for version in versions:
            check_intact(client, version)
    assert server.cli("restore", tmp_path / "empty", check=False).returncode == 1
    server.cli("restore", "--cancel")
    check_intact(s3, version)


def test_only_governance_is_bypassed_and_only_by_administrators(server, s3):
    versions = fill_vault(s3, "bypass")
    ann = server.add_user("ann", "all object *").s3()
    assert failure(ann.delete_object, **versions["governance"], **BYPASS) == DENIED
    assert failure(s3.delete_object, **versions["governance"]) == DENIED
    for name in ("compliance", "held"):
        assert failure(s3.delete_object, **versions[name], **BYPASS) == DENIED
    assert (
        failure(s3.put_object_retention, **versions["compliance"], Retention={}, **BYPASS) == DENIED
    )
    s3.put_object_retention(
        **versions["governance"], Retention=retention("GOVERNANCE", 1), **BYPASS
    )
    s3.delete_object(**versions["governance"], **BYPASS)
    ann.put_object_legal_hold(**versions["held"], LegalHold={"Status": "OFF"})
    assert ann.get_object_legal_hold(**versions["held"])["LegalHold"] == {"Status": "OFF"}
    ann.delete_object(**versions["held"])
    assert len(s3.list_object_versions(Bucket="bypass")["Versions"]) == 1

    lines = [json.loads(line) for line in (server.data_dir / "audit.log").read_text().splitlines()]
    events = [it for it in lines if it.get("name", "").startswith("bypass/")]
    assert [(it["event"], it["user"]) for it in events] == [
        ("bucket-lock-set", "admin"),
        *[("object-locked", "admin")] * 3,
        ("retention-set", "admin"),
        ("retention-bypassed", "admin"),
        ("legal-hold-set", "ann"),
    ]
    assert datetime.datetime.fromisoformat(events[4]["until"]) == days(1) and events[4]["bypass"]
    assert sum("undo the lock on bypass/" in it.get("what", "") for it in lines) == 5


def test_retention_comes_from_headers_or_the_default_and_only_grows(s3):
    s3.create_bucket(Bucket="later")
    s3.put_object(Bucket="later", Key="old")
    old, new = {"Bucket": "later", "Key": "old"}, {"Bucket": "later", "Key": "new"}
    assert failure(s3.get_object_lock_configuration, Bucket="later")[0] == 404
    assert failure(s3.get_object_retention, **old) == (400, "InvalidRequest")
    assert failure(set_default, s3=s3, bucket="later") == (409, "InvalidBucketState")
    set_versioning(s3, "later")
    wanted = set_default(s3, "later", Mode="COMPLIANCE", Days=2)
    assert s3.get_object_lock_configuration(Bucket="later")["ObjectLockConfiguration"] == wanted
    assert failure(s3.get_object_retention, **old) == (404, "NoSuchObjectLockConfiguration")
    for count in (3, 3, 4.0001):
        s3.put_object_retention(**old, Retention=retention("COMPLIANCE", count))
    assert s3.get_object_retention(**old)["Retention"] == retention("COMPLIANCE", 4.0001)
    assert failure(s3.delete_object, **old, VersionId="null") == DENIED

    def complete(**options):
        upload = new | {"UploadId": s3.create_multipart_upload(**new, **options)["UploadId"]}
        part = {"PartNumber": 1, "ETag": s3.upload_part(**upload, PartNumber=1)["ETag"]}
        s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": [part]})

    asked = lock_headers("GOVERNANCE", 9) | LOCKS["held"]
    for write in (
        lambda **options: s3.put_object(**new, **options),
        lambda **options: s3.copy_object(**new, CopySource=old, **options),
        complete,
    ):
        write(**asked)
        assert s3.head_object(**new).items() >= asked.items()
        write()
        head = s3.head_object(**new)
        assert head["ObjectLockMode"] == "COMPLIANCE" and "ObjectLockLegalHoldStatus" not in head
        assert (head["ObjectLockRetainUntilDate"] - head["LastModified"]).days == 2
    set_default(s3, "later")
    assert "ObjectLockMode" not in s3.head_object(**put(s3, "later", "free"))


def test_a_lock_that_is_not_understood_is_refused(s3):
    s3.create_bucket(Bucket="wrong", ObjectLockEnabledForBucket=True)
    for options in (
        {"ObjectLockMode": "COMPLIANCE"},
        {"ObjectLockRetainUntilDate": days(1)},
        {"ObjectLockLegalHoldStatus": "on"},
        lock_headers("compliance"),
        lock_headers("COMPLIANCE", -1),
        lock_headers("COMPLIANCE", 37000),
    ):
        assert failure(put, s3=s3, bucket="wrong", key="k", **options) == (400, "InvalidArgument")
    for rule in ({}, {"Days": 0}, {"Days": 36501}, {"Years": -1}, {"Days": 1, "Years": 1}):
        assert failure(set_default, s3=s3, bucket="wrong", Mode="COMPLIANCE", **rule)[0] == 400
    assert "Versions" not in s3.list_object_versions(Bucket="wrong")
    version = put(s3, "wrong", "k")
    assert failure(s3.put_object_legal_hold, **version, LegalHold={"Status": "?"})[0] == 400
    assert failure(s3.put_object_retention, **version, Retention={"Mode": "COMPLIANCE"})[0] == 400
    mfa = {"VersioningConfiguration": {"Status": "Enabled", "MFADelete": "Enabled"}}
    assert failure(s3.put_bucket_versioning, Bucket="wrong", **mfa)[0] == 501
    s3.delete_object(**version)
    s3.delete_bucket(Bucket="wrong")


def test_a_clone_with_a_locked_version_is_not_deleted(server, s3):
    fill_vault(s3, "origin")
    server.cli("bucket", "snapshot", "origin", "origin-snap")
    server.cli("bucket", "clone", "origin-snap", "origin-clone")
    s3.delete_object(Bucket="origin-clone", Key="compliance", VersionId="null")
    set_versioning(s3, "origin-clone")
    set_default(s3, "origin-clone")
    held = {"Bucket": "origin-clone", "Key": "held", "VersionId": "null"}
    s3.put_object_legal_hold(**held, LegalHold={"Status": "ON"})
    for name in ("origin-clone", "origin-snap"):
        assert server.cli("bucket", "delete", name, check=False).returncode == 1
    check_intact(s3, held)


def test_a_snapshot_needs_the_right_to_read_every_object_and_table(server, s3):
    def snapshot():
        return bob.http(
            "POST", "/admin/v1/buckets/mixed/snapshot", json={"name": "bobs"}
        ).status_code

    s3.create_bucket(Bucket="mixed")
    bob = server.add_user(
        "bob", "all object mixed/*", "all object bobs/*", "deny read object mixed/x"
    )
    assert snapshot() == 403
    server.admin("POST", "acls", {"remove": [acl_of("bob", "deny read object mixed/x")]})
    catalog = server.catalog()
    catalog.create_namespace("pay")
    catalog.create_table("pay.slips", pyarrow.schema([("n", "int64")]), location="s3://mixed/slips")
    assert snapshot() == 403
    server.admin("POST", "acls", {"add": [acl_of("bob", "read table pay.slips")]})
    assert snapshot() == 200
    [file] = bob.s3().list_objects_v2(Bucket="bobs")["Contents"]
    assert failure(bob.s3().put_object_legal_hold, Bucket="mixed", Key=file["Key"]) == DENIED

    eve = server.add_user("eve", "read object bobs/*")
    listed = eve.admin("GET", "buckets")["buckets"]
    assert [(it["name"], it["source"]) for it in listed] == [("bobs", None), ("warehouse", None)]
    assert failure(server.add_user("joe").s3().get_object, Bucket="bobs", Key=file["Key"]) == DENIED


def test_placing_a_table_gives_no_right_to_the_locks_there(server, s3):
    s3.create_bucket(Bucket="evidence", ObjectLockEnabledForBucket=True)
    held = put(s3, "evidence", "held", **LOCKS["held"])
    server.catalog().create_namespace("own")
    rights = [f"{right} object evidence/*" for right in ("read", "write", "delete")]
    pia = server.add_user("pia", *rights, "all table own.*")
    pia.catalog().create_table("own.t", pyarrow.schema([("n", "int64")]), location="s3://evidence")
    client, release = pia.s3(), held | {"LegalHold": {"Status": "OFF"}}
    assert failure(client.put_object_legal_hold, **release) == DENIED
    assert failure(set_default, s3=client, bucket="evidence") == DENIED
    check_intact(s3, held)
    server.admin("POST", "acls", {"add": [acl_of("pia", "alter object evidence/*")]})
    client.put_object_legal_hold(**release)


def test_a_backups_keys_are_of_a_version_that_builds_without_locks_refuse(server, tmp_path):
    back_up(server, tmp_path / "backup")
    image, versions = (tmp_path / "backup/image").read_bytes(), set()
    while image:
        version, kind, size = struct.unpack_from(">BBI", image, 8)
        versions |= {version} if kind == 2 else set()
        image = image[14 + size :]
    assert min(versions) > 1
