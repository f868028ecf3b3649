"""SIGTERM: what has begun is answered, the rest is refused, and nothing is lost."""

import contextlib
import http.client
import itertools
from concurrent.futures import ThreadPoolExecutor

import requests

import nbd
import wire
from harness import wait_until
from scrape import Scrape

CUT_OFF = "still under way"


def begin_upload(server, key):
    """Sends half of a body, once the server has asked for it."""
    upload = http.client.HTTPConnection(server.s3_url.removeprefix("http://"), timeout=60)
    upload.request("PUT", f"/bucket/{key}", headers={"Content-Length": 8, "Expect": "100-continue"})
    assert upload.sock.recv(4096).startswith(b"HTTP/1.1 100")
    upload.send(b"half")
    return contextlib.closing(upload)


def test_what_waits_is_answered_and_what_is_new_is_refused(start_server, connect):
    server = start_server({"group.initial.rebalance.delay.ms": 300_000})
    server.create_topic("t")
    server.s3().create_bucket(Bucket="bucket")
    fetch = wire.fetch_fields("t", 0, min_bytes=1, max_wait_ms=300_000)
    fetched = connect(server).send("fetch", 12, **fetch)
    joined = connect(server).send("join_group", 1, **wire.join_fields("g"))
    wait_until(lambda: Scrape(server)("groups") == 1, "the join to arrive")
    with begin_upload(server, "late") as upload:
        server.process.terminate()
        wait_until(lambda: server.http("GET", "/health").status_code == 503, "the drain")
        assert requests.put(f"{server.s3_url}/bucket/new", b"x", timeout=60).status_code == 503
        assert fetched().topics[0].partitions[0].error == 0
        assert joined().error == 15
        upload.send(b"rest")
        assert upload.getresponse().status == 200
    server.restart()
    assert CUT_OFF not in server.log.read_text()
    assert [it["Key"] for it in server.s3().list_objects(Bucket="bucket")["Contents"]] == ["late"]


def test_a_stalled_client_does_not_hold_it_up(server):
    server.s3().create_bucket(Bucket="bucket")
    with begin_upload(server, "never"):
        server.restart()
    assert CUT_OFF in server.log.read_text()
    assert "Contents" not in server.s3().list_objects(Bucket="bucket")


def value(number):
    """It fills a block."""
    return b'{"n": %4089d}' % number


def produce(server, done):
    """With several requests in flight, and no idempotence."""
    with wire.Connection(server) as client:
        answers = []
        for number in itertools.count():
            with contextlib.suppress(OSError):
                fields = wire.produce_fields("t", wire.batch([value(number)]))
                answers.append(client.send("produce", 9, **fields))
            if number < 4:
                continue
            if (frame := client.read_frame()) is None:
                return
            answer = wire.response("produce", 9, frame, len(done) + 1)
            assert answer.topics[0].partitions[0].error == 0
            done.append(len(done))


def repeat_http(call, done):
    with requests.Session() as session, contextlib.suppress(requests.ConnectionError):
        while (reply := call(session, len(done))).status_code != 503:
            assert reply.ok, reply.text
            done.append(len(done))


def write_blocks(server, done):
    with nbd.connect(server, "disk") as client, contextlib.suppress(ConnectionError):
        while True:
            client.write(4096 * len(done), value(len(done)))
            done.append(len(done))


def test_under_load_exactly_what_was_acknowledged_is_kept(start_server):
    server = start_server(nbd.LISTEN)
    server.create_table_topic("t", settings={"table.freshness.ms": "100"})
    server.s3().create_bucket(Bucket="bucket")
    server.cli("volume", "create", "disk", "--size", "100G")

    def put(session, number):
        return session.put(f"{server.s3_url}/bucket/{number}", value(number), timeout=60)

    def create(session, number):
        return session.post(f"{server.url}/v1/namespaces", json={"namespace": [f"n{number}"]})

    records, objects, spaces, blocks = [], [], [], []
    with ThreadPoolExecutor(4) as threads:
        loads = [
            threads.submit(produce, server, records),
            threads.submit(repeat_http, put, objects),
            threads.submit(repeat_http, create, spaces),
            threads.submit(write_blocks, server, blocks),
        ]
        try:
            wait_until(lambda: min(map(len, (records, objects, spaces, blocks))) > 30, "load")
        finally:
            server.stop()
        for load in loads:
            load.result()
    assert "WARN" not in server.log.read_text()
    server.start()
    assert [message.value() for message in server.read_all("t")] == list(map(value, records))
    assert server.sql("SELECT count(*) AS n FROM t") == [{"n": len(records)}]
    pages = server.s3().get_paginator("list_objects_v2").paginate(Bucket="bucket")
    assert sorted(map(int, pages.search("Contents[].Key"))) == objects
    assert set(server.catalog().list_namespaces()) == {("default",), *((f"n{n}",) for n in spaces)}
    with nbd.connect(server, "disk") as client:
        for number in blocks:
            assert client.read(4096 * number, 4096) == value(number)
