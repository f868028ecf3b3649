"""The mount against a local folder as its model, and under refusals and faults."""

import contextlib
import errno
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from certificates import make_certificates
from harness import problem_of, wait_until
from mount_tools import mounted, objects_of, refusal, tree_of
from postgres import free_ports
from relay import Relay

SEEDS = int(os.environ.get("STREAMLAKE_TEST_SEEDS", "2"))
OPENINGS = [0, os.O_CREAT, os.O_CREAT, os.O_CREAT | os.O_TRUNC, os.O_CREAT | os.O_EXCL, os.O_APPEND]


class Side:
    """Each method is one operation, on paths below a root or on one of three descriptors."""

    def __init__(self, root):
        self.root, self.files = root, {}

    def open(self, step):
        self.close(step)
        self.files[step["slot"]] = os.open(self.root / step["path"], os.O_RDWR | step["flags"])

    def close(self, step):
        if step["slot"] in self.files:
            os.close(self.files.pop(step["slot"]))

    def file(self, step):
        return self.files.get(step["slot"], -1)

    def write(self, step):
        return os.pwrite(self.file(step), step["bytes"], step["size"])

    def read(self, step):
        os.posix_fadvise(self.file(step), 0, 0, os.POSIX_FADV_DONTNEED)
        return os.pread(self.file(step), 1 << 22, step["size"]), os.fstat(self.file(step)).st_size

    def resize(self, step):
        os.ftruncate(self.file(step), step["size"])

    def sync(self, step):
        os.fsync(self.files[step["slot"]]) if step["slot"] in self.files else None

    def truncate(self, step):
        os.truncate(self.root / step["path"], step["size"])

    def put(self, step):
        (self.root / step["path"]).write_bytes(step["bytes"])

    def get(self, step):
        path = self.root / step["path"]
        return sorted(os.listdir(path)) if path.is_dir() else path.read_bytes()

    def mkdir(self, step):
        os.mkdir(self.root / step["path"])

    def rmdir(self, step):
        os.rmdir(self.root / step["path"])

    def unlink(self, step):
        os.unlink(self.root / step["path"])

    def rename(self, step):
        os.rename(self.root / step["path"], self.root / step["other"])

    def chmod(self, step):
        os.chmod(self.root / step["path"], 0o700 | step["size"] % 64)

    def outcome(self, step):
        try:
            return getattr(self, step["kind"])(step)
        except OSError as error:
            return errno.errorcode[error.errno]


KINDS = {"open": 4, "close": 1, "write": 4, "read": 3, "resize": 1, "sync": 1, "truncate": 1}
KINDS |= {"put": 2, "get": 3, "mkdir": 3, "rmdir": 1, "unlink": 2, "rename": 5, "chmod": 1}


def draw_step(chance, model):
    def path():
        known = [".", *sorted(tree_of(model, lambda _: None))]
        if len(known) > 1 and chance.random() < 0.5:
            return chance.choice(known[1:])
        folders = [name for name in known if (model / name).is_dir()]
        return chance.choice(folders) + "/" + chance.choice(["a", "a.b", "a0", "b c"])

    return {
        "kind": chance.choices(list(KINDS), list(KINDS.values()))[0],
        "path": path(),
        "other": path(),
        "slot": chance.randrange(3),
        "flags": chance.choice(OPENINGS),
        "size": chance.randrange(chance.choices([10, 10_000, 1_200_000], [5, 5, 1])[0]),
        "bytes": chance.randbytes(chance.choice([0, 1, 100, 5000])),
    }


def live(seed, root, model, steps):
    chance = random.Random(seed)
    model.mkdir()
    root.mkdir()
    sides = Side(root), Side(model)
    try:
        for number in range(steps):
            step = draw_step(chance, model)
            found, expected = (side.outcome(step) for side in sides)
            assert found == expected, f"seed {seed}, step {number}: {step | {'bytes': None}}"
    finally:
        for side in sides:
            for slot in list(side.files):
                side.close({"slot": slot})


def check_against_models(server, models, tmp_path):
    def describe(path):
        return path.stat().st_mode, path.is_dir() or path.read_bytes()

    with mounted(server, "files", tmp_path / "fresh") as fresh:
        assert tree_of(fresh.path, describe) == tree_of(models, describe)
    assert objects_of(server.s3(), "files") == {
        name + "/" * (body is None): body or b"" for name, body in tree_of(models).items()
    }


def test_seeded_operations_agree_with_a_local_folder(server, tmp_path):
    server.s3().create_bucket(Bucket="files")
    models = tmp_path / "models"
    models.mkdir()
    with mounted(server, "files", tmp_path / "mount") as mount, ThreadPoolExecutor(2) as threads:
        lives = [
            threads.submit(live, seed, mount / str(seed), models / str(seed), 500)
            for seed in range(SEEDS)
        ]
        for life in lives:
            life.result()
    check_against_models(server, models, tmp_path)


@pytest.fixture
def relayed(start_server):
    """A server with the bucket `files`, and the relay through which mounts reach it."""
    (port,) = free_ports(1)
    relay = Relay(port)
    server = start_server(
        {"s3.listen": f"127.0.0.1:{port}", "s3.advertise": f"127.0.0.1:{relay.port}"}
    )
    server.s3().create_bucket(Bucket="files")
    yield server, relay
    relay.close()


def test_they_also_agree_when_replies_are_lost(relayed, tmp_path):
    server, relay = relayed
    models = tmp_path / "models"
    models.mkdir()
    with mounted(server, "files", tmp_path / "mount") as mount:
        relay.lose_replies(0.1)
        live(100, mount / "100", models / "100", 300)
        relay.heal()
    assert relay.replies_lost > 20
    check_against_models(server, models, tmp_path)


def test_a_file_goes_on_after_a_save_that_was_made_but_not_answered(relayed, tmp_path):
    server, relay = relayed
    s3 = server.s3()
    s3.put_object(Bucket="files", Key="old", Body=b"0")
    with mounted(server, "files", tmp_path / "mount", "--patience", 0) as mount:
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        files = [os.open(mount / name, flags) for name in ("old", "new", "unlinked")]
        for file in files:
            os.write(file, b"1")
        os.fsync(files[0])
        os.write(files[0], b"2")
        relay.lose_replies(1)
        assert [refusal(os.fsync, file) for file in files] == ["EIO"] * 3
        relay.heal()
        assert objects_of(s3, "files") == {"old": b"012", "new": b"1", "unlinked": b"1"}
        (mount / "unlinked").unlink()
        for file in files:
            os.write(file, b"3")
            os.close(file)
    assert objects_of(s3, "files") == {"old": b"0123", "new": b"13"}


def test_a_link_is_made_once_by_two_mounts_and_through_lost_replies(relayed, tmp_path):
    server, relay = relayed

    def make(mount, target, name):
        with contextlib.suppress(FileExistsError):
            os.symlink(target, mount / name)
            return target.encode()

    with (
        mounted(server, "files", tmp_path / "a") as a,
        mounted(server, "files", tmp_path / "b") as b,
        ThreadPoolExecutor() as threads,
    ):
        relay.lose_replies(0.05)
        names = [str(number) for number in range(20)]
        made = {
            name: list(filter(None, threads.map(make, (a, b), "ab", [name] * 2))) for name in names
        }
        relay.heal()
    assert made == {name: [body] for name, body in objects_of(server.s3(), "files").items()}


def test_the_last_saves_wait_for_the_server(relayed, tmp_path):
    server, relay = relayed
    with mounted(server, "files", tmp_path / "mount") as mount:
        file = os.open(mount / "open", os.O_WRONLY | os.O_CREAT)
        os.write(file, b"unsaved")
        relay.lose_replies(1)
        mount.process.terminate()
        wait_until(lambda: relay.replies_lost > 4 or mount.process.poll(), "several tries")
        relay.heal()
        assert mount.process.wait(60) == 0
        assert refusal(os.close, file) == "ENOTCONN"
    assert objects_of(server.s3(), "files") == {"open": b"unsaved"}


def test_writers_go_on_while_their_folder_is_renamed(server, tmp_path):
    server.s3().create_bucket(Bucket="files")

    def append(folder, name):
        for number in range(30):
            file = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_APPEND, dir_fd=folder)
            os.write(file, b"%d," % number)
            os.close(file)

    with mounted(server, "files", tmp_path / "mount") as mount, ThreadPoolExecutor() as threads:
        (mount / "0").mkdir()
        folder = os.open(mount / "0", os.O_RDONLY)
        writers = [threads.submit(append, folder, name) for name in "abc"]
        for number in range(20):
            (mount / str(number)).rename(mount / str(number + 1))
        for writer in writers:
            writer.result()
        os.close(folder)
    whole = b"".join(b"%d," % number for number in range(30))
    assert objects_of(server.s3(), "files") == {"20/": b""} | {f"20/{n}": whole for n in "abc"}


def test_a_restart_is_ridden_out_and_a_longer_absence_is_reported(server, tmp_path):
    server.s3().create_bucket(Bucket="files")
    with (
        mounted(server, "files", tmp_path / "patient") as patient,
        mounted(server, "files", tmp_path / "hasty", "--patience", 0) as hasty,
        ThreadPoolExecutor() as threads,
    ):
        (patient / "closed").write_bytes(b"closed")
        paths = patient / "waits", hasty / "retried", hasty / "lost"
        waits, retried, lost = (os.open(path, os.O_WRONLY | os.O_CREAT) for path in paths)
        for file in (waits, retried, lost):
            os.write(file, b"written")
        server.kill()
        closing = threads.submit(os.close, waits)
        assert refusal(os.fsync, retried) == refusal(os.close, lost) == "EIO"
        wait_until(lambda: "lost are not stored" in hasty.log.read_text(), "the file's release")
        server.start()
        closing.result()
        os.close(retried)
        assert sorted(os.listdir(hasty.path)) == ["closed", "retried", "waits"]
    expected = {"closed": b"closed", "retried": b"written", "waits": b"written"}
    assert objects_of(server.s3(), "files") == expected


def test_a_full_pool_is_reported_and_the_old_bytes_stay(start_server, tmp_path):
    server = start_server({"pool.hot.disk.bytes": 16_000_000})
    server.s3().create_bucket(Bucket="files")
    with mounted(server, "files", tmp_path / "mount") as mount:
        (mount / "file").write_bytes(b"old")
        assert refusal((mount / "file").write_bytes, bytes(20_000_000)) == "ENOSPC"
        wait_until(lambda: "not stored" in mount.log.read_text(), "the file's release")
        assert (mount / "file").read_bytes() == b"old"


def test_a_user_has_only_their_own_rights_over_tls(start_server, tmp_path):
    tls = make_certificates(tmp_path)
    server = start_server(tls | {"auth.enable": "true"})
    server.ca_file = tls["tls.ca.file"]
    s3 = server.s3()
    for bucket in ("files", "other"):
        s3.create_bucket(Bucket=bucket)
    before = {"hidden/file": b"hidden", "shared/file": b"shared"}
    for key, body in before.items():
        s3.put_object(Bucket="files", Key=key, Body=body)
    rights = [f"{right} object files/own/*" for right in ("read", "write", "delete")]
    user = server.add_user("ada", "read object files/shared/*", *rights)
    assert "cannot list other" in problem_of(user.cli("mount", "other", tmp_path, check=False))
    with mounted(user, "files", tmp_path / "mount") as mount:
        assert os.listdir(mount.path) == ["shared"]
        assert (mount / "shared/file").read_bytes() == b"shared"
        (mount / "own").mkdir()
        (mount / "own/é +&").write_bytes(b"own")
        (mount / "own/é +&").rename(mount / "own/ü %")
        (mount / "own/ü %").chmod(0o600)
        for call, *arguments in [
            (open, mount / "hidden/file"),
            (open, mount / "shared/file", "a"),
            (open, mount / "shared/new", "w"),
            (os.chmod, mount / "shared/file", 0o777),
            (os.unlink, mount / "shared/file"),
            (os.rename, mount / "shared/file", mount / "own/ü %"),
            (os.rename, mount / "own/ü %", mount / "shared/file"),
            (os.rename, mount / "shared", mount / "own/shared"),
        ]:
            assert refusal(call, *arguments) == "EACCES"
        assert os.statvfs(mount.path).f_bavail > 0
    assert objects_of(s3, "files") == before | {"own/": b"", "own/ü %": b"own"}
    with mounted(user, "files/own", tmp_path / "own") as own:
        (own / "ü %").rename(own / "moved")
        assert tree_of(own.path) == {"moved": b"own"}
