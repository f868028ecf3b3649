"""Backups of one machine. Those of clusters are in test_cluster_faults.py."""

import random
import shutil
import uuid

import pytest
import requests

from backup_tools import back_up, held_at, interrupt, restore
from harness import problem_of, run, wait_until
from history import Moment, run_history
from holdings import BUCKET, Holdings, disk_bytes, pool
from table_tools import send

MB = 1_000_000


def disks(folder, count):
    return ",".join(str(folder / f"disk-{number}") for number in range(count))


def put_large(server, holdings, *keys):
    """No two of them fit in one pack."""
    for key in keys:
        holdings.objects[key] = random.Random(key).randbytes(17 * MB)
        server.s3().put_object(Bucket=BUCKET, Key=key, Body=holdings.objects[key])


def put_noise(server, key, size=100_000):
    body = random.Random(key).randbytes(size)
    server.s3().put_object(Bucket=BUCKET, Key=key, Body=body)
    return body


def damage(files, body):
    """Flips a bit of `body` in the one file that has it."""
    (file,) = (file for file in files if body[5000:5032] in file.read_bytes())
    contents = bytearray(file.read_bytes())
    contents[contents.index(body[5000:5032])] ^= 1
    file.write_bytes(contents)


def assert_holds(server, objects):
    s3 = server.s3()
    for key, body in objects.items():
        assert s3.get_object(Bucket=BUCKET, Key=key)["Body"].read() == body


@pytest.fixture
def holdings(server):
    holdings = Holdings(server)
    holdings.add(server)
    return holdings


def test_a_backup_fills_a_server_with_other_disks(server, holdings, start_server, tmp_path):
    first = back_up(server, tmp_path / "backup")
    assert first["copied_bytes"] == first["bytes"] > 2.5 * MB
    striped = start_server({"pool.hot.disks": disks(tmp_path, 3), "pool.hot.redundancy": "ec:2+1"})
    assert restore(striped, tmp_path / "backup") == first
    holdings.check(striped)
    holdings.add(striped)
    assert pool(striped, "scrub")["damaged_pieces_found"] == 0

    shutil.rmtree(tmp_path / "disk-1")
    striped.kill()
    back_up(striped.start(), tmp_path / "second")
    plain = start_server()
    restore(plain, tmp_path / "second")
    plain.kill()
    holdings.check(plain.start())


def test_later_backups_copy_only_what_is_new(server, holdings, start_server, tmp_path):
    folder = tmp_path / "backup"
    put_large(server, holdings, "stays", "goes")
    back_up(server, folder)
    server.s3().delete_object(Bucket=BUCKET, Key="goes")
    del holdings.objects["goes"]
    wait_until(lambda: disk_bytes(server.data_dir / "pool") < 25 * MB, "the space to return")
    holdings.add(server)
    second = back_up(server, folder)
    assert 2.5 * MB < second["copied_bytes"] < 8 * MB < second["bytes"]
    assert disk_bytes(folder) < 30 * MB
    restore(target := start_server(), folder)
    holdings.check(target)


def test_what_dies_during_a_backup_is_kept_until_it_ends(server, holdings, start_server, tmp_path):
    with held_at(server, ["backup", tmp_path / "backup"], "/pack") as process:
        server.cli("topic", "delete", "plain")
        server.s3().delete_object(Bucket=BUCKET, Key="object-1")
        wait_until(lambda: pool(server, "status")["pools"][0]["data_bytes"] < MB, "their death")
        server.restart()
        pool(server, "scrub")
        assert disk_bytes(server.data_dir / "pool") > 2.5 * MB
    assert process.returncode == 0
    wait_until(lambda: disk_bytes(server.data_dir / "pool") < MB, "the space to return")
    restore(target := start_server(), tmp_path / "backup")
    holdings.check(target)


def test_an_image_is_of_one_moment_under_load(start_server, tmp_path):
    server, moments = start_server({"plog.size.bytes": "65536"}), []

    def take(work):
        moments.append(Moment(work))
        back_up(server, tmp_path / "backup")
        shutil.copytree(tmp_path / "backup", tmp_path / f"copy-{len(moments)}")

    run_history(server, [take] * 2)
    for number, moment in enumerate(moments, 1):
        restore(target := start_server(), tmp_path / f"copy-{number}")
        moment.check(target)


def test_both_resume_after_an_interruption(server, holdings, start_server, tmp_path):
    folder, target = tmp_path / "backup", start_server()
    first = back_up(server, folder)
    put_large(server, holdings, "a", "b")
    interrupt(server, ["backup", folder], "/pack", 2)
    assert restore(target, folder, "--dry-run")["as_of"] == first["as_of"]
    second = back_up(server, folder)
    assert 17 * MB < second["copied_bytes"] < 20 * MB

    interrupt(target, ["restore", folder], "/held", 3)
    target.kill()
    target.start()
    assert "a restore is under way" in problem_of(target.cli("status", check=False))
    assert requests.get(f"{target.url}/health", timeout=60).status_code == 503
    assert restore(target, folder)["copied_bytes"] < 20 * MB
    holdings.check(target)


def test_a_restore_can_be_cancelled(server, holdings, start_server, tmp_path):
    back_up(server, tmp_path / "backup")
    interrupt(target := start_server(), ["restore", tmp_path / "backup"], "/finish")
    target.cli("restore", "--cancel")
    assert target.admin("GET", "topics")["topics"] == []
    assert disk_bytes(target.data_dir / "pool") < MB
    Holdings(target).add(target)


def test_users_come_along_and_the_target_keeps_its_own(start_server, tmp_path):
    source, target = (start_server({"auth.enable": "true"}) for _ in range(2))
    source.cli("produce", "orders", input=b"one\n")
    reader = source.add_user("reader", "read topic orders")
    s3_secret = reader.admin("GET", "self")["s3_secret"]
    assert reader.cli("backup", tmp_path / "backup", check=False).returncode == 1
    back_up(source, tmp_path / "backup")
    restore(target, tmp_path / "backup")
    assert target.as_user(source.login).http("GET", "/admin/v1/topics").status_code == 401
    assert target.cli("consume", "orders").stdout == b"one\n"
    reader = target.as_user(reader.login)
    assert reader.cli("consume", "orders").stdout == b"one\n"
    assert reader.admin("GET", "self")["s3_secret"] == s3_secret


def test_a_cancelled_restore_leaves_only_the_targets_users(start_server, tmp_path):
    source, target = (start_server({"auth.enable": "true"}) for _ in range(2))
    stranger = source.add_user("stranger", "alter cluster")
    source.add_user("both", "read topic orders", "write topic orders")
    both = target.add_user("both", "read topic orders")

    def access():
        return [target.admin("GET", path) for path in ("users", "acls", "self")]

    before = access()
    back_up(source, tmp_path / "backup")
    interrupt(target, ["restore", tmp_path / "backup"], "/finish")
    target.cli("restore", "--cancel")
    target.restart()
    assert access() == before
    assert target.as_user(stranger.login).http("GET", "/admin/v1/self").status_code == 401
    assert both.http("GET", "/admin/v1/self").status_code == 200


def test_damage_is_found_and_mended(server, holdings, start_server, tmp_path):
    folder, target = tmp_path / "backup", start_server()
    back_up(server, folder)
    for file in (folder / "image", *folder.glob("pack-*")):
        sound = file.read_bytes()
        for damaged in (sound[:-1], sound[:-99] + bytes([sound[-99] ^ 1]) + sound[-98:]):
            file.write_bytes(damaged)
            assert str(file) in problem_of(target.cli("restore", folder, "--dry-run", check=False))
        if file.name == "image":
            file.write_bytes(sound)
    assert "fails its checksum" in problem_of(target.cli("restore", folder, check=False))
    assert b"is fetched again" in server.cli("backup", folder, "--verify").stderr
    restore(target, folder)
    holdings.check(target)


def test_damage_on_the_source_never_replaces_a_sound_copy(server, start_server, tmp_path):
    folder = tmp_path / "backup"
    server.s3().create_bucket(Bucket=BUCKET)
    put_noise(server, "most of the pack", MB)
    sealed = put_noise(server, "sealed")
    values = [random.Random(seed).randbytes(20_000) for seed in range(2)]
    server.create_topic("open")
    send(server, "open", values[:1])
    back_up(server, folder)
    send(server, "open", values[1:])
    server.s3().delete_object(Bucket=BUCKET, Key="most of the pack")
    server.restart()
    wait_until(lambda: disk_bytes(server.data_dir / "pool") < MB, "the space to return")
    for body in (sealed, values[0]):
        damage((server.data_dir / "pool").glob("plog-*"), body)
    pool(server, "scrub", check=False)

    for flags in ([], ["--verify"]):
        warnings = server.cli("backup", folder, *flags).stderr.decode()
        assert "damaged on the source, but whole in this backup: 1" in warnings
        assert "already damaged when they were copied: 1" in warnings
    restore(target := start_server(), folder)
    assert_holds(target, {"sealed": sealed})
    assert [message.value() for message in target.read_all("open")] == values


def test_a_dry_run_and_a_restore_agree_on_duplicate_packs(server, start_server, tmp_path):
    folder, target = tmp_path / "backup", start_server()
    server.s3().create_bucket(Bucket=BUCKET)
    objects = {key: put_noise(server, key) for key in "ab"}
    back_up(server, folder)
    (pack,) = folder.glob("pack-*")
    twin = folder / f"pack-{uuid.UUID(int=0)}"
    shutil.copy(pack, twin)
    damage([twin], objects["a"])
    damage([pack], objects["b"])
    hopeless = shutil.copytree(folder, tmp_path / "hopeless")
    damage([hopeless / pack.name], objects["a"])
    for flags in (["--dry-run"], []):
        refused = target.cli("restore", hopeless, *flags, check=False)
        assert "fails its checksum" in problem_of(refused)
        restore(target, folder, *flags)
    assert_holds(target, objects)


def test_mistakes_are_refused_and_lose_nothing(server, holdings, start_server, tmp_path):
    def refusal(which, *words, status=1):
        return problem_of(which.cli(*words, check=False), status)

    folder, other = tmp_path / "backup", start_server()
    back_up(server, folder)
    assert "is not empty" in refusal(server, "restore", folder)
    assert "backup of another server" in refusal(other, "backup", folder)
    assert "neither empty nor a backup" in refusal(server, "backup", tmp_path)
    assert "holds no whole backup" in refusal(other, "restore", tmp_path)
    assert "needs a FOLDER" in refusal(other, "restore", status=2)
    assert "needs FOLDER" in problem_of(run("backup"), 2)
    with held_at(server, ["backup", folder], "/backups"):
        assert "another backup" in refusal(server, "backup", folder)
    server.cli("restore", "--cancel")
    holdings.check(server)
    restore(other, folder)
    assert "already been restored" in refusal(other, "restore", folder)
    next(folder.glob("pack-*")).unlink()
    assert "lacks the pack" in refusal(other, "restore", folder, "--dry-run")
