"""The console's routes for records and for space."""

import json
import random

import pytest

from harness import Server


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("console"), {"auth.enable": "true"}).start()
    yield server
    server.stop()


def page(server, topic, **query):
    reply = server.http("GET", f"/admin/v1/topics/{topic}/partitions/0/records", params=query)
    assert reply.status_code == 200, reply.text
    return reply.json()


def texts(listing):
    return [record["value"]["text"] for record in listing["records"]]


def test_pages_leave_out_only_what_is_not_committed(lake):
    lake.create_table_topic("mixed", settings={"table.enable": "false"})
    producer = lake.producer(transactional_id="mixed", compression_type="zstd")
    producer.init_transactions()
    rng, committed = random.Random(1), []
    for turn in range(8):
        values = [f"{turn}.{n}" for n in range(rng.choice([3, 40, 300]))]
        producer.begin_transaction()
        for value in values:
            producer.produce("mixed", value)
        producer.flush()
        if turn % 2:
            producer.abort_transaction()
        else:
            producer.commit_transaction()
            committed += values

    def check_both_ways():
        listing = page(lake, "mixed", limit=17)
        assert texts(listing) == committed[-17:]
        backwards = texts(listing)
        while listing["previous"] > listing["start"]:
            listing = page(lake, "mixed", before=listing["previous"], limit=17)
            backwards = texts(listing) + backwards
        forwards, listing = [], {"next": 0, "end": 1}
        while listing["next"] < listing["end"]:
            listing = page(lake, "mixed", offset=listing["next"], limit=17)
            forwards += texts(listing)
        assert forwards == backwards == committed

    check_both_ways()
    lake.admin("PATCH", "topics/mixed", {"settings": {"table.enable": "true"}})
    lake.await_only_parquet("mixed")
    producer.begin_transaction()
    producer.produce("mixed", "still open")
    producer.flush()
    check_both_ways()
    producer.abort_transaction()


def test_any_bytes_are_shown_within_the_limits(lake):
    lake.create_topic("odd")
    producer = lake.producer()
    headers = [("h", b"\xff"), ("none", None), *[("many", b"")] * 200]
    producer.produce("odd", b"\xff\x00<", b"", timestamp=1000, headers=headers)
    producer.produce("odd", "é" * 400000, "a\0b", timestamp=3000)
    producer.produce("odd", None, timestamp=5000)
    producer.flush()
    binary, large, null = page(lake, "odd", max_bytes=999)["records"]
    assert binary["value"] == {"size": 3, "cut": False, "hex": "FF003C"}
    assert (binary["key"]["text"], binary["timestamp_ms"]) == ("", 1000)
    assert (binary["header_count"], len(binary["headers"])) == (202, 100)
    assert binary["headers"][0]["value"]["hex"] == "FF" and binary["headers"][1]["value"] is None
    assert large["value"] == {"size": 800000, "cut": True, "text": "é" * 499}
    assert (large["key"]["text"], null["key"], null["value"]) == ("a\0b", None, None)
    assert [it["offset"] for it in page(lake, "odd", time_ms=2000)["records"]] == [1, 2]
    assert page(lake, "odd", time_ms=6000)["records"] == []
    assert page(lake, "odd", offset=2**63 - 1)["next"] == 3

    bad = ["offset=-1", "offset=x", "limit=0", "limit=1001", "offset=0&before=1", "from=0"]
    for query in [*bad, "limit=5&max_bytes=1000000"]:
        path = f"/admin/v1/topics/odd/partitions/0/records?{query}"
        assert lake.http("GET", path).status_code == 400, query
    for place in ("odd/partitions/1", "odd/partitions/4294967296", "nothing/partitions/0"):
        assert lake.http("GET", f"/admin/v1/topics/{place}/records").status_code == 404


def test_space_compares_what_was_produced_with_what_is_kept(lake):
    def space(server=lake):
        return {it["name"]: it for it in server.admin("GET", "space")["topics"]}

    lake.create_table_topic("logs", 2, {"table.enable": "false"})
    lines = "".join(json.dumps({"n": n, "path": "/index" * 20}) + "\n" for n in range(5000))
    lake.cli("produce", "logs", input=lines.encode())
    before = space()["logs"]
    assert before["produced_bytes"] == before["log_bytes"] == lake.describe("logs")["log_bytes"] > 0
    lake.admin("PATCH", "topics/logs", {"settings": {"table.enable": "true"}})
    lake.await_only_parquet("logs")
    after = space()["logs"]
    assert after["produced_bytes"] == pytest.approx(before["produced_bytes"], rel=0.02)
    assert (after["log_bytes"], after["parquet_bytes"]) == (0, lake.describe("logs")["table_bytes"])

    lake.create_table_topic("hidden")
    lake.admin("GET", "tables")
    ann = lake.add_user("ann", "describe topic logs")
    assert list(space(ann)) == ["logs"] and ann.admin("GET", "space")["tables"] == []
