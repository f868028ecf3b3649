"""A bucket as a folder: the same objects as S3, for the usual tools."""

import mmap
import os
import random
import signal
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import duckdb
import pytest

from harness import Server, problem_of, wait_until
from mount_tools import mounted, objects_of, refusal, tree_of
from s3_tools import bytes_on_disk

MIB = 1 << 20


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    running = Server(tmp_path_factory.mktemp("mount")).start()
    yield running
    running.stop()


class Bucket:
    def __init__(self, server):
        self.s3, self.name = server.s3(), f"files-{uuid.uuid4().hex}"
        self.s3.create_bucket(Bucket=self.name)

    def put(self, key, body=b"", **options):
        self.s3.put_object(Bucket=self.name, Key=key, Body=body, **options)

    def get(self, key):
        return self.s3.get_object(Bucket=self.name, Key=key)["Body"].read()

    def head(self, key):
        return self.s3.head_object(Bucket=self.name, Key=key)

    def objects(self):
        return objects_of(self.s3, self.name)


@pytest.fixture
def bucket(server):
    return Bucket(server)


@pytest.fixture
def mount(server, bucket, tmp_path):
    with mounted(server, bucket.name, tmp_path / "mount") as running:
        yield running


def test_files_and_objects_are_the_same(bucket, mount):
    name = "é +%20&?#=\n'\\.txt"
    (mount / "made").mkdir()
    (mount / "made" / name).write_bytes(b"from a file")
    bucket.put(f"put/{name}/x", b"from S3")
    assert (mount / "put" / name / "x").read_bytes() == b"from S3"
    assert bucket.get(f"made/{name}") == b"from a file"
    assert os.listdir(mount / "put") == os.listdir(mount / "made") == [name]
    (mount / "made" / name).rename(mount / f"{name}2")
    assert bucket.objects() == {
        "made/": b"",
        f"put/{name}/x": b"from S3",
        f"{name}2": b"from a file",
    }
    for version in (b"a longer one", b"short"):
        bucket.put(f"{name}2", version)
        assert (mount / f"{name}2").read_bytes() == version


def test_duckdb_reads_a_table_and_nothing_can_harm_it(server, tmp_path):
    server.cli("produce", "clicks", input=b"".join(b'{"n": %d}\n' % n for n in range(5000)))
    assert server.sql("select count(*) as n from clicks") == [{"n": 5000}]
    with mounted(server, "warehouse", tmp_path / "mount") as mount:
        query = f"select count(*), sum(n) from '{mount.path}/**/*.parquet'"
        assert duckdb.connect().execute(query).fetchall() == [(5000, sum(range(5000)))]
        live = next(mount.path.rglob("*.parquet"))
        (mount / "mine").write_bytes(b"mine")
        (live.parent / "0-first").write_bytes(b"it moves before the live file refuses")
        before = objects_of(server.s3(), "warehouse")
        for call, *arguments in [
            (open, live, "ab"),
            (open, live, "wb"),
            (os.truncate, live, 1),
            (os.unlink, live),
            (os.rename, live, mount / "mine"),
            (os.rename, mount / "mine", live),
            (os.rename, live.parent, mount / "elsewhere"),
        ]:
            assert refusal(call, *arguments) == "EACCES"
        assert objects_of(server.s3(), "warehouse") == before
        assert duckdb.connect().execute(query).fetchall() == [(5000, sum(range(5000)))]


def test_large_files_go_in_parts_and_renames_and_appends_copy_nothing(server, bucket, mount):
    data = random.Random(1).randbytes(MIB + 1) * 40
    (mount / "a").mkdir()
    (mount / "a/big").write_bytes(data)
    assert bucket.head("a/big")["ETag"].endswith('-2"')
    before = bytes_on_disk(server.data_dir)
    (mount / "a/big").rename(mount / "a/large")
    (mount / "a").rename(mount / "b")
    with (mount / "b/large").open("ab", buffering=0) as file:
        file.write(b"one")
        os.fsync(file.fileno())
        os.fchmod(file.fileno(), 0o600)
        file.write(b"two")
    assert bytes_on_disk(server.data_dir) - before < MIB
    assert bucket.objects() == {"b/": b"", "b/large": data + b"onetwo"}
    os.truncate(mount / "b/large", 6 * MIB)
    assert bucket.get("b/large") == data[: 6 * MIB]
    with (mount / "b/large").open("r+b") as file:
        file.write(b"start")
    assert bucket.get("b/large") == b"start" + data[5 : 6 * MIB]


def test_memory_does_not_grow_with_what_is_read(server, bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "quarantine_size_mb=8", prepend=":")  # it holds freed memory
    data = random.Random(2).randbytes(24 * MIB + 5)
    bucket.put("0", data)
    for name in "123456789":
        bucket.s3.copy_object(Bucket=bucket.name, Key=name, CopySource=f"{bucket.name}/0")
    with (
        mounted(server, bucket.name, tmp_path / "mount") as mount,
        ThreadPoolExecutor(3) as threads,
    ):
        before = mount.peak_memory_bytes()
        assert all(threads.map(lambda path: path.read_bytes() == data, mount.path.iterdir()))
        assert mount.peak_memory_bytes() - before < 160 * MIB


def test_a_reader_never_sees_two_versions(bucket, mount):
    bucket.put("file", b"a" * 8 * MIB)
    with (mount / "file").open("rb", buffering=0) as old:
        assert old.read(10) == b"a" * 10
        bucket.put("file", b"b" * 8 * MIB)
        assert (mount / "file").read_bytes() == b"b" * 8 * MIB
        assert old.read(10) == b"a" * 10
        assert refusal(os.pread, old.fileno(), 10, 7 * MIB) in ("ESTALE", "EIO")


@pytest.mark.parametrize("size", [None, 10, 6 * MIB])
def test_a_writer_does_not_undo_another(bucket, mount, size):
    if size:
        bucket.put("file", bytes(size))
    file = os.open(mount / "file", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.write(file, b"mine")
    bucket.put("file", b"theirs")
    assert refusal(os.fsync, file) == refusal(os.close, file) == "ESTALE"
    assert (mount / "file").read_bytes() == bucket.get("file") == b"theirs"
    assert "Uploads" not in bucket.s3.list_multipart_uploads(Bucket=bucket.name)


def test_the_same_change_from_two_mounts_is_not_taken_for_one(server, bucket, mount, tmp_path):
    bucket.put("counter", b"0")
    with mounted(server, bucket.name, tmp_path / "other") as other:
        first, second = (os.open(m / "counter", os.O_WRONLY) for m in (mount, other))
        for file in (first, second):
            os.write(file, b"1")
        os.close(first)
        assert refusal(os.close, second) == "ESTALE"
    assert bucket.get("counter") == b"1"


def test_a_rename_takes_unsaved_writes_along(bucket, mount):
    bucket.put("settings", b"old")
    (mount / "draft").touch()
    with (mount / "draft").open("wb", buffering=0) as file:
        file.write(b"new")
        (mount / "draft").rename(mount / "settings")
        assert bucket.objects() == {"settings": b"new"}


def test_an_open_file_outlives_its_name(bucket, mount):
    data = random.Random(3).randbytes(2 * MIB)
    for key in ("unlinked", "replaced"):
        bucket.put(key, data)
    (mount / "new").write_bytes(b"new")
    with (mount / "unlinked").open("r+b") as unlinked, (mount / "replaced").open("rb") as replaced:
        (mount / "unlinked").unlink()
        (mount / "new").rename(mount / "replaced")
        unlinked.write(b"x")
        assert (unlinked.read(), replaced.read()) == (data[1:], data)
        assert os.fstat(unlinked.fileno()).st_nlink == 0
    assert bucket.objects() == {"replaced": b"new"}


def test_a_mapping_is_saved(bucket, mount):
    bucket.put("file", b"....")
    with (mount / "file").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[:1] = b"a"
        mapping.flush()
        assert bucket.get("file") == b"a..."
        file.close()
        mapping[1:2] = b"b"
    wait_until(lambda: bucket.get("file") == b"ab..", "the late write")


def test_copying_tools_keep_modes_times_and_links(server, bucket, mount, tmp_path):
    source = tmp_path / "source"
    (source / "deep/empty").mkdir(parents=True)
    (source / "deep/run.sh").write_text("#!/bin/sh\necho ran\n")
    (source / "secret").write_bytes(b"x" * 100_000)
    (source / "nothing").touch()
    (source / "link").symlink_to("deep/run.sh")
    for name, mode in {"deep/run.sh": 0o755, "secret": 0o400, "deep": 0o710}.items():
        (source / name).chmod(mode)
    for number, path in enumerate(source.rglob("*")):
        os.utime(path, ns=(0, 1_234_567_891 * (number - 1)), follow_symlinks=False)
    script = """
        cp -a source mount/cp
        rsync -a source/ mount/rsync
        mkdir mount/tar && tar -C source --format=posix -c . | tar -C mount/tar -xp
        cp -a source mount/gone && sed -i s/ran/edited/ mount/gone/deep/run.sh
        mount/gone/link && rm -r mount/gone
    """
    assert subprocess.check_output(["sh", "-ec", script], cwd=tmp_path) == b"edited\n"

    def describe(path):
        about = path.lstat()
        return about.st_mode, about.st_mtime_ns, path.is_dir() or path.read_bytes()

    with mounted(server, bucket.name, tmp_path / "again", "--read-only") as again:
        assert sorted(os.listdir(again.path)) == ["cp", "rsync", "tar"]
        for copy in again.path.iterdir():
            assert tree_of(copy, describe) == tree_of(source, describe)
        assert refusal((again / "new").touch) == refusal((again / "cp/link").unlink) == "EROFS"


def test_other_metadata_survives_a_change(bucket, mount):
    metadata = {"camera": "a  b", "empty": "", "mode": "nonsense"}
    bucket.put("page", b"<p>", ContentType="text/html", Metadata=metadata)
    assert (mount / "page").stat().st_mode == 0o100644
    with (mount / "page").open("ab") as file:
        file.write(b"more")
    (mount / "page").chmod(0o600)
    os.utime(mount / "page", ns=(0, 1_500_000_000))
    head = bucket.head("page")
    assert head["ContentType"] == "text/html"
    assert head["Metadata"] == metadata | {"mode": "100600", "mtime": "1.500000000"}


def test_keys_that_are_no_paths(bucket, mount):
    hidden = ["d//x", "d/./x", "d/../x", "d/" + "n" * 256, "d/both"]
    for key in [*hidden, "d/both.txt", "d/both/inside"]:
        bucket.put(key, key.encode())
    assert sorted(os.listdir(mount / "d")) == ["both", "both.txt"]
    assert os.listdir(mount / "d/both") == ["inside"]
    before = bucket.objects()
    (mount / "d").rename(mount / "e")
    assert bucket.objects() == {"e" + key[1:]: body for key, body in before.items()}
    assert refusal(open, os.fsencode(mount.path) + b"/\xff", "w") == "EILSEQ"
    assert refusal((mount / ("n" * 256)).touch) == "ENAMETOOLONG"
    deep = mount.path.joinpath(*["n" * 250] * 4)
    deep.mkdir(parents=True)
    assert refusal((deep / ("n" * 21)).touch) == "ENAMETOOLONG"
    before = bucket.objects()
    assert refusal((mount / "e").rename, deep / "e") == "ENAMETOOLONG"
    assert bucket.objects() == before
    assert refusal(os.link, mount / "e/both.txt", mount / "hard") == "EPERM"
    assert refusal(os.mkfifo, mount / "pipe") == "EPERM"


def test_a_folder_outlives_its_last_object(bucket, mount):
    bucket.put("a/b/c")
    (mount / "a/b/c").unlink()
    assert list(bucket.objects()) == ["a/b/"]
    (mount / "a/b").rmdir()
    with (mount / "a/unsaved").open("w"):
        assert os.listdir(mount / "a") == ["unsaved"]
        assert refusal((mount / "a").rmdir) == "ENOTEMPTY"
    assert list(bucket.objects()) == ["a/", "a/unsaved"]


def test_a_folder_of_several_pages(bucket, mount):
    names = ["f", *(f"f-{number}" for number in range(1001))]
    # Bare requests cost a fraction of what the mount or boto3 would.
    with closing(HTTPConnection(urlsplit(bucket.s3.meta.endpoint_url).netloc)) as link:
        for name in ["", *names]:
            link.request("PUT", f"/{bucket.name}/d/{name}", b"")
            with link.getresponse() as reply:
                assert (reply.status, reply.read()) == (200, b"")
    bucket.put("d/f/a page later")
    (mount / "d").rename(mount / "e")
    assert sorted(os.listdir(mount / "e")) == sorted(names)
    assert os.listdir(mount.path) == ["e"]


def test_df_shows_the_pool(server, mount):
    space = os.statvfs(mount.path)
    capacity = server.admin("GET", "pool")["pools"][0]["capacity_bytes"]
    assert space.f_blocks == capacity // space.f_frsize
    assert 0 < space.f_bavail < space.f_blocks


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_open_files_and_unmounts(bucket, mount, how):
    file = os.open(mount / "open", os.O_WRONLY | os.O_CREAT)
    os.write(file, b"unsaved")
    assert mount.stop(how) == 0
    assert refusal(os.close, file) == "ENOTCONN"
    assert bucket.objects() == {"open": b"unsaved"}


@pytest.mark.parametrize(("is_told", "status"), [(True, 0), (False, 1)])
def test_a_signal_fails_only_for_a_loss_that_the_writer_has_not_heard_of(
    bucket, mount, is_told, status
):
    file = os.open(mount / "open", os.O_WRONLY | os.O_CREAT)
    os.write(file, b"mine")
    bucket.put("open", b"theirs")
    if is_told:
        assert refusal(os.fsync, file) == "ESTALE"
    assert mount.stop() == status
    assert refusal(os.close, file) == "ENOTCONN"
    assert bucket.objects() == {"open": b"theirs"}


def test_what_cannot_be_mounted(server, bucket, tmp_path):
    def problem(*words, status=1):
        return problem_of(server.cli("mount", *words, check=False), status)

    assert problem("absent", tmp_path).startswith("cannot list absent: ")
    assert "No such file" in problem(bucket.name, tmp_path / "absent")
    assert "is not a folder" in problem(bucket.name, server.log)
    assert "scratch files" in problem(bucket.name, tmp_path, "--scratch-dir", tmp_path / "absent")
    assert "--patience" in problem(bucket.name, tmp_path, "--patience", "soon", status=2)


def test_locked_versions_and_snapshots_stay_as_they_are(server, bucket, mount, tmp_path):
    s3, named = bucket.s3, {"Bucket": bucket.name}
    (mount / "file").write_bytes(b"snapshot")
    server.cli("bucket", "snapshot", bucket.name, f"{bucket.name}-then")
    s3.put_bucket_versioning(**named, VersioningConfiguration={"Status": "Enabled"})
    rule = {"DefaultRetention": {"Mode": "COMPLIANCE", "Days": 1}}
    s3.put_object_lock_configuration(
        **named, ObjectLockConfiguration={"ObjectLockEnabled": "Enabled", "Rule": rule}
    )
    (mount / "file").write_bytes(b"locked")
    locked = named | {"Key": "file", "VersionId": bucket.head("file")["VersionId"]}
    (mount / "file").write_bytes(b"later")
    os.truncate(mount / "file", 4)
    (mount / "file").chmod(0o600)
    (mount / "file").rename(mount / "moved")
    assert tree_of(mount.path) == bucket.objects() == {"moved": b"late"}
    (mount / "moved").unlink()
    assert s3.get_object(**locked)["Body"].read() == b"locked"
    with mounted(server, f"{bucket.name}-then", tmp_path / "then") as then:
        assert refusal(open, then / "file", "w") == refusal((then / "file").unlink) == "EACCES"
        assert tree_of(then.path) == {"file": b"snapshot"}
