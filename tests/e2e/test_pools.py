"""Pools of real folders, through the command line and real clients."""

import json
import os
import random
import shutil

import pytest
import requests
from confluent_kafka import KafkaError

from harness import FREE_PORTS, problem_of, run, set_flags, wait_until, wipe
from holdings import BUCKET, Holdings, disk_bytes, pool, tolerance


@pytest.fixture
def disks(tmp_path):
    return [tmp_path / f"disk-{number}" for number in range(6)]


def listing(disks):
    return {"pool.hot.disks": ",".join(map(str, disks))}


def refusal(folder, settings):
    result = run("serve", "--data-dir", folder, *set_flags(FREE_PORTS | settings))
    assert result.returncode == 1
    return result.stderr.decode().splitlines()[-1]


def test_two_disks_and_the_data_dir_are_lost_and_then_two_more(start_server, disks, tmp_path):
    server = start_server(listing(disks))
    holdings = Holdings(server)
    holdings.add(server)
    status = pool(server, "repair")
    assert status["pools"][0].items() >= {"redundancy": "ec:4+2", "health": "ok"}.items()
    assert "share a device" in status["warnings"][0]
    assert "share a device" in server.log.read_text()
    holdings.add(server)

    wipe(disks[0])
    wipe(disks[3])
    shutil.rmtree(disks[3])
    holdings.add(server)
    wait_until(lambda: tolerance(server) == 0, "the loss to be noticed")
    assert "is missing" in problem_of(server.cli("status", check=False))
    assert "still degraded" in problem_of(server.cli("pool", "repair", check=False))
    server.kill()
    shutil.rmtree(server.data_dir)
    server.settings |= listing(disks[::-1])
    server.start()
    holdings.check(server)

    pool(server, "replace-disk", disks[0])
    status = pool(server, "replace-disk", disks[3], tmp_path / "new")
    assert (status["problems"], status["pools"][0]["failures_tolerated"]) == ([], 2)
    assert [disk["state"] for disk in status["disks"]] == ["ok"] * 6
    assert server.cli("status").returncode == 0
    server.kill()
    wipe(disks[1])
    wipe(disks[5])
    holdings.check(server.start())

    server.stop()
    wipe(disks[2])
    message = refusal(server.data_dir, listing(disks))
    assert "ec:4+2 tolerates 2 missing disks, but the hot pool lacks 3" in message
    assert all(str(disks[number]) in message for number in (1, 2, 5))


def test_a_scrub_mends_flipped_bytes(start_server, disks):
    server = start_server(listing(disks))
    holdings = Holdings(server)
    holdings.add(server)
    pool(server, "repair")
    server.stop()
    chance = random.Random(1)
    for file in [*disks[1].iterdir(), *disks[4].iterdir()]:
        contents = bytearray(file.read_bytes())
        for at in chance.sample(range(len(contents)), min(20, len(contents))):
            contents[at] ^= 0xFF
        file.write_bytes(contents)
    holdings.check(server.start())
    assert pool(server, "scrub")["damaged_pieces_found"] > 0
    server.kill()
    wipe(disks[0])
    wipe(disks[2])
    holdings.check(server.start())


def test_a_spare_disk_takes_over_by_itself(start_server, disks):
    server = start_server(listing(disks[:4]) | {"pool.rebuild.delay.ms": "0"})
    holdings = Holdings(server)
    holdings.add(server)
    wipe(max(disks[:4], key=disk_bytes))
    wait_until(
        lambda: "nothing needs it now" in str(server.admin("GET", "pool")["problems"]), "a rebuild"
    )
    assert tolerance(server) == 2
    (lost,) = (disk for disk in pool(server, "status")["disks"] if disk["state"] == "missing")
    assert pool(server, "remove-disk", lost["id"])["problems"] == []
    holdings.check(server)


def test_the_default_pool_grows_and_moves_away(server, disks):
    holdings = Holdings(server)
    holdings.add(server)
    first = server.data_dir / "pool"
    assert "would have 0" in problem_of(server.cli("pool", "remove-disk", first, check=False))
    assert "already" in problem_of(server.cli("pool", "add-disk", first, check=False))
    assert "not a disk" in problem_of(server.cli("pool", "remove-disk", disks[0], check=False))
    assert "still the old" in problem_of(server.cli("pool", "replace-disk", first, check=False))
    added = run("pool", "add-disk", disks[0].name, "--server", server.url, cwd=disks[0].parent)
    assert added.returncode == 0
    assert f"{disks[0]}  ".encode() in added.stdout and b"replica:2" in added.stdout
    assert tolerance(server) == 1
    pool(server, "replace-disk", f"{first}/", disks[1])
    assert disk_bytes(first) < 4096
    server.restart()
    holdings.check(server)
    assert {disk["path"] for disk in pool(server, "status")["disks"]} == set(map(str, disks[:2]))


def test_another_pools_disk_is_refused(start_server, disks, tmp_path):
    ours = start_server(listing(disks[:2]))
    start_server(listing(disks[2:3])).stop()
    assert "another pool" in problem_of(ours.cli("pool", "add-disk", disks[2], check=False))
    ours.stop()
    assert f"{disks[2]} belongs to another pool" in refusal(ours.data_dir, listing(disks[:3]))
    too_few = listing(disks[3:]) | {"pool.hot.redundancy": "EC:4+2"}
    assert "needs 6 disks, and the hot pool would have 3" in refusal(tmp_path / "other", too_few)


def test_a_full_pool_refuses_for_now_and_recovers_after_a_delete(start_server):
    server = start_server({"pool.hot.disk.bytes": 16_000_000})
    holdings = Holdings(server)
    holdings.add(server)
    server.create_topic("filler")
    producer = server.producer(retries=0)
    errors = []
    while not errors:
        producer.produce(
            "filler", os.urandom(500_000), on_delivery=lambda e, _: e and errors.append(e)
        )
        producer.flush()
    assert errors[0].code() == KafkaError.KAFKA_STORAGE_ERROR
    with pytest.raises(Exception, match="full"):
        server.s3().put_object(Bucket=BUCKET, Key="more", Body=os.urandom(3_000_000))
    server.kill()
    holdings.check(server.start())

    patient = server.producer()
    delivered = []
    patient.produce("filler-2", b"x" * 900_000, on_delivery=lambda e, _: delivered.append(e))
    server.cli("topic", "delete", "filler")
    assert patient.flush(60) == 0 and delivered == [None]
    holdings.check(server)


def test_old_data_moves_to_cold_folders(start_server, disks):
    cold = {"pool.cold.disks": ",".join(map(str, disks[:3])), "pool.cold.redundancy": "ec:2+1"}
    server = start_server(cold | {"pool.cold.after.ms": "0"})
    holdings = Holdings(server)
    holdings.add(server)
    status = pool(server, "repair")
    assert [tier["pool"] for tier in status["pools"]] == ["hot", "cold"]
    assert status["pools"][0]["data_bytes"] < 100_000 < status["pools"][1]["data_bytes"]
    wipe(disks[1])
    holdings.check(server)


def test_the_admin_api_checks_its_input(server):
    for action, body in [
        ("add-disk", {}),
        ("add-disk", {"path": "relative"}),
        ("add-disk", {"path": "/x", "pool": "warm"}),
        ("replace-disk", {"disk": 7}),
    ]:
        reply = requests.post(f"{server.url}/admin/v1/pool/{action}", json.dumps(body), timeout=60)
        assert reply.status_code == 400, body
    assert len(pool(server, "status")["disks"]) == 1
