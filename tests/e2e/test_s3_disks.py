"""Pools on a real S3 server."""

import collections
import itertools
import shutil

import pytest

import seaweed
from harness import FREE_PORTS, problem_of, run, set_flags, wait_until
from holdings import BUCKET, Holdings, pool
from seaweed import disk


@pytest.fixture
def store(services):
    return services.seaweed.port


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    monkeypatch.delenv("AWS_SESSION_TOKEN", raising=False)
    for name, value in seaweed.ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


def stored_bytes(port, prefix):
    listed = seaweed.client(port).list_objects_v2(Bucket=seaweed.BUCKET, Prefix=prefix)
    return sum(item["Size"] for item in listed["Contents"])


def test_a_cold_pool_rides_out_a_store_that_misbehaves(start_server, store):
    faults = itertools.chain(["stall"], itertools.cycle([None, "busy", None, "drop", "lose reply"]))
    tries = collections.Counter()

    def strike_first_tries(method, path):
        tries[method, path] += 1
        return next(faults) if tries[method, path] == 1 else None

    with seaweed.run_proxy(store) as proxy:
        proxy.choose_fault = strike_first_tries
        cold = disk("cold/pool", proxy.server_port) + "&timeout_ms=2000"
        server = start_server({"pool.cold.disks": cold, "pool.cold.after.ms": "0"})
        holdings = Holdings(server)
        holdings.add(server)
        status = pool(server, "repair")
        assert status["pools"][0]["data_bytes"] < 100_000
        assert stored_bytes(store, "cold/pool/") > 2_500_000
        holdings.check(server)
        assert proxy.faults_seen == {None, "stall", "busy", "drop", "lose reply"}

        proxy.choose_fault = lambda *_: "drop"
        server.restart()
        assert f"disk {cold} is missing" in problem_of(server.cli("status", check=False))
        holdings.send(server, "plain", 10, 10)
        proxy.choose_fault = lambda *_: None
        wait_until(lambda: server.cli("status", check=False).returncode == 0, "the store")
        holdings.check(server)

        server.s3().delete_object(Bucket=BUCKET, Key="object-1")
        wait_until(lambda: stored_bytes(store, "cold/pool/") < 1_500_000, "the space to return")
        server.stop()


def test_the_hot_pool_on_s3_is_all_that_a_server_needs(start_server, store):
    s3 = seaweed.client(store)
    # They sort first, so the pool's own objects are on a later page of the listing.
    for number in range(1001):
        s3.put_object(Bucket=seaweed.BUCKET, Key=f"hot/a{number}", Body=b"")
    server = start_server({"pool.hot.disks": disk("hot", store)})
    holdings = Holdings(server)
    holdings.add(server)
    holdings.objects["segments"] = holdings.random.randbytes(40_000_000)
    server.s3().put_object(Bucket=BUCKET, Key="segments", Body=holdings.objects["segments"])
    server.kill()
    shutil.rmtree(server.data_dir)
    holdings.check(server.start())
    assert pool(server, "scrub")["damaged_pieces_found"] == 0


def test_mistakes_are_named(store, tmp_path, monkeypatch):
    def refusal(disks):
        settings = FREE_PORTS | {"pool.hot.disks": disks}
        return problem_of(run("serve", "--data-dir", tmp_path, *set_flags(settings)))

    assert "is written s3://BUCKET/PREFIX?endpoint=URL" in refusal("s3://bucket/prefix")
    assert "'colour' is none of these" in refusal(disk("a", store) + "&colour=red")
    assert "neither a folder nor" in refusal("gs://bucket")
    assert "NoSuchBucket" in refusal(disk("a", store).replace(seaweed.BUCKET, "absent"))
    assert "folders or one S3 prefix" in refusal(f"{disk('a', store)},{tmp_path}/folder")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    message = refusal(disk("a", store))
    assert "SignatureDoesNotMatch" in message and "wrong-secret" not in message
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert "needs AWS_ACCESS_KEY_ID" in refusal(disk("a", store))
