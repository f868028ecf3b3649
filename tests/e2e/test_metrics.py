"""/metrics is what Prometheus expects, and its numbers move by what was done."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

import nbd
import wire
from cluster import Cluster
from harness import ROOT, Server, wait_until, wipe
from scrape import Scrape


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    running = Server(tmp_path_factory.mktemp("metrics"), nbd.LISTEN | {"auth.enable": "true"})
    yield running.start()
    running.stop()


@pytest.fixture
def grows(server):
    """Waits for a figure to have grown by an amount. A request counts just after its answer."""
    before = Scrape(server)

    def check(name, amount, **labels):
        def grown():
            return Scrape(server)(name, **labels) - before(name, **labels)

        wait_until(lambda: grown() >= amount, f"{name} {labels} to grow")
        assert grown() == amount, name

    return check


def commit(client, group, topic, *offsets):
    topics = wire.on_partitions(topic, *({"offset": offset} for offset in offsets))
    answer = client.call("offset_commit", 2, group=group, generation=-1, topics=topics)
    assert not any(each.error for each in answer.topics[0].partitions)


def test_the_page_is_well_formed(server):
    server.cli("produce", "first", input=b'{"a": 1}\n')
    server.admin("GET", "tables/default/first")  # or it would be converted during a later test
    page = Scrape(server)
    assert all(family.type != "unknown" and family.documentation for family in page.families)
    assert max(Counter((it.name, str(it.labels)) for it in page.samples).values()) == 1
    for count in page.series("request_seconds_count"):
        buckets = [it.value for it in page.series("request_seconds_bucket", **count.labels)]
        assert buckets == sorted(buckets)
        assert buckets[-1] == count.value > 0
    assert server.login[1] not in page.text
    declared = set(re.findall(r"^# TYPE (\w+)", page.text, re.M))
    as_json = server.http("GET", "/metrics?format=json").json()
    assert set(as_json) == declared
    assert as_json["streamlake_topics"] == [{"labels": {}, "value": page("topics")}]
    assert server.http("GET", "/metrics?format=xml").status_code == 400
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert {it.removesuffix("_bucket") for it in re.findall(r"streamlake_\w+", manual)} <= declared


def test_process(server):
    page, folder = Scrape(server), Path(f"/proc/{server.process.pid}")
    assert page("process_open_fds") == pytest.approx(len(list(folder.glob("fd/*"))), abs=5)
    assert page("process_threads") == pytest.approx(len(list(folder.glob("task/*"))), abs=3)
    resident = int(re.search(r"VmRSS:\s+(\d+)", (folder / "status").read_text())[1]) * 1024
    assert page("process_resident_memory_bytes") == pytest.approx(resident, rel=0.2)
    wait_until(lambda: Scrape(server).series("task_failing", task="maintenance"), "a round")


def test_records_from_producer_to_table_and_back(server, connect, grows):
    server.create_table_topic("t", settings={"table.freshness.ms": "3600000"})
    client = connect(server)
    values = [json.dumps({"n": n}).encode() for n in range(7)]
    batches = [wire.batch(values, producer=(9, 0, 7 * n)) for n in range(3)]
    for batch in [*batches, batches[-1]]:
        assert client.produce("t", batch).error == 0
    assert client.produce("absent", batches[0]).error == 3
    size = sum(map(len, batches))
    grows("requests_total", 5, protocol="kafka", call="Produce")
    grows("request_errors_total", 1, call="Produce", code="3")
    grows("appended_records_total", 21)
    grows("appended_bytes_total", size)
    grows("topic_appended_records_total", 21, topic="t")
    grows("topic_unconverted_records", 21, topic="t")
    assert len(client.fetch("t", 0)[0].records) == size
    grows("topic_fetched_bytes_total", size, topic="t")

    server.await_only_parquet("t")
    grows("topic_unconverted_records", 0, topic="t")
    grows("table_rows", 21, table="default.t")
    grows("table_files", 1, table="default.t")
    before = Scrape(server)
    assert before("converted_records_total") == before("table_rows")
    assert before("converted_file_bytes_total") == before("table_bytes")
    replayed = len(client.fetch("t", 0)[0].records)
    assert Scrape(server)("replayed_bytes_total") - before("replayed_bytes_total") == replayed
    grows("fetched_bytes_total", size + replayed)

    assert client.produce("t", wire.batch(values)).error == 0
    server.cli("table", "optimize", "t")
    grows("brain_removed_files_total", 2)
    grows("brain_decisions_total", 1, action="compact")


def test_lag_and_odd_names(server, connect):
    server.create_topic("lagging", 2)
    client = connect(server)
    assert client.produce("lagging", wire.batch([b"x"] * 10)).error == 0
    names = {'q"\\n} 1': 'q"\\n} 1', "a\nb\0%": "a%0Ab%00%25", "é": "é", b"\xff": "%FF"}
    for offset, name in enumerate(names):
        commit(client, name, "lagging", offset, 5)
    page = Scrape(server)
    lags = {it.labels["group"]: it.value for it in page.series("group_lag_records")}
    assert lags == dict(zip(names.values(), [10, 9, 8, 7], strict=True))
    assert (page("lag_records"), page("groups", state="Empty")) == (34, 4)


def test_transactions(server, grows):
    server.create_topic("atomic")
    producer = server.producer(transactional_id="one")
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce("atomic", b"x")
    assert producer.flush(60) == 0
    grows("open_transactions", 1)
    producer.commit_transaction(60)
    grows("open_transactions", 0)
    grows("appended_records_total", 1)


def test_http_s3_and_volumes(server, grows):
    s3 = server.s3()
    s3.create_bucket(Bucket="bucket")
    s3.put_object(Bucket="bucket", Key="a", Body=bytes(100_000))
    assert len(s3.get_object(Bucket="bucket", Key="a")["Body"].read()) == 100_000
    grows("requests_total", 1, protocol="s3", call="PUT /*/**")
    assert server.http("GET", "/v1/namespaces/absent").status_code == 404
    grows("request_errors_total", 1, protocol="iceberg", code="404")
    assert server.http("GET", "/registry/subjects").ok
    grows("requests_total", 1, protocol="registry")
    server.http("INVENTED", "/anything")
    grows("requests_total", 1, call="OTHER **")

    server.cli("volume", "create", "disk", "--size", "1M")
    with nbd.connect(server, "disk") as client:
        client.write(0, b"x" * 8192, nbd.FUA)
        client.read(0, 4096)
        with pytest.raises(nbd.RefusedError):
            client.read(1 << 20, 1)
        grows("connections", 1, port="nbd")
    grows("request_errors_total", 1, protocol="nbd", call="read", code="22")
    grows("volume_written_bytes_total", 8192)
    grows("volume_read_bytes_total", 4096)
    grows("volume_size_bytes", 1 << 20, volume="disk")
    grows("connections", 0, port="nbd")
    page = Scrape(server)
    assert page("disk_written_bytes_total") > page("object_written_bytes_total") > 100_000
    assert page("object_read_bytes_total") >= 100_000
    assert page("metadata_commits_total") > 0 < page("disk_sync_seconds_count")


def test_names_show_only_to_who_may_describe_them(server, connect, grows):
    for name in ("open", "hidden"):
        server.create_table_topic(name)
        server.admin("GET", f"tables/default/{name}")
        server.cli("volume", "create", name, "--size", "1M")
    for group, topic in (("open", "open"), ("open", "hidden"), ("hidden", "open")):
        commit(connect(server), group, topic, 0)
    rights = ["topic open", "group open", "table default.open", "volume open", "cluster"]
    page = Scrape(server.add_user("ann", *(f"describe {right}" for right in rights)))
    assert "hidden" not in page.text
    labels = [label for sample in page.samples for label in sample.labels.items()]
    named = {key for key, value in labels if value in ("open", "default.open")}
    assert named == {"topic", "group", "table", "volume"}
    assert page("topics") == Scrape(server)("topics")
    assert server.add_user("bob").http("GET", "/metrics").status_code == 403
    assert server.as_user(("bob", "wrong")).http("GET", "/metrics").status_code == 401
    grows("denials_total", 1)
    grows("failed_logins_total", 1)


def test_series_are_limited_to_the_largest(start_server, connect):
    server = start_server()
    server.create_topic("t")
    client = connect(server)
    assert client.produce("t", wire.batch([b"x"] * 1100)).error == 0
    for offset in range(1100):
        commit(client, f"g{offset}", "t", offset)
    page = Scrape(server)
    assert sorted(it.value for it in page.series("group_lag_records")) == list(range(101, 1101))
    assert (page("scrape_series_left_out"), page("lag_records")) == (100, sum(range(1101)))


def test_a_lost_disk(start_server, tmp_path):
    disks = [tmp_path / name for name in ("a", 'b"\\')]
    server = start_server({"pool.hot.disks": ",".join(map(str, disks))})
    page = Scrape(server)
    assert (page("disk_up"), page("pool_health"), page("pool_failures_tolerated")) == (2, 0, 1)
    wipe(disks[1])
    wait_until(lambda: Scrape(server)("disk_up", path=str(disks[1])) == 0, "the loss")
    page = Scrape(server)
    assert (page("disk_up"), page("pool_health"), page("pool_failures_tolerated")) == (1, 1, 0)


def test_the_nodes_of_a_cluster_add_up(services, tmp_path):
    with Cluster(services, tmp_path, relayed=False) as cluster:
        nodes = cluster.add_nodes(2)
        cluster.await_serving()
        cluster.create_table_topic("t", 4)
        cluster.write_to_each("t")
        cluster.cli("group", "reset", "g", "--topic", "t", "--to", "beginning")
        cluster.admin("GET", "tables/default/t")
        pages = [Scrape(node) for node in nodes]
        assert [page("topic_appended_records_total") for page in pages] == [2, 2]
        assert [page("cluster_nodes", state="serving") for page in pages] == [2, 2]
        expected = {"partitions": 4, "group_lag_records": 4, "table_rows": 4, "cluster_steward": 1}
        assert {name: sum(page(name) for page in pages) for name in expected} == expected
        assert "endpoint" not in pages[0].text
