"""Three nodes on PostgreSQL and S3, while each of them fails. CLUSTER_ROUNDS makes it longer."""

import itertools
import os
import random
import select
import time

import pytest
import requests
from confluent_kafka.admin import ConfigResource

import wire
from backup_tools import back_up, restore
from cluster import Cluster
from harness import problem_of, run, set_flags, wait_until
from history import SEED, Moment, run_history
from holdings import Holdings

ROUNDS = int(os.environ.get("CLUSTER_ROUNDS", "1"))
LEASE_MS = 2000
COMMITS = 8  # that count as progress


@pytest.fixture
def cluster(services, tmp_path):
    settings = {"cluster.lease.ms": LEASE_MS}
    with Cluster(services, tmp_path, settings, disk_options="&timeout_ms=1000") as cluster:
        cluster.add_nodes(3)
        yield cluster


class Faults:
    """Each returns once its cause is gone. Those of one node last until the others have gone on."""

    def __init__(self, cluster):
        self.cluster, self.chance = cluster, random.Random(SEED)
        cluster.create_topic("probe", 6)

    def victim(self):
        """A node that leads a partition which every writer uses."""
        self.cluster.await_serving()
        leaders = self.cluster.leaders("lake") + self.cluster.leaders("log")
        return self.chance.choice(leaders)

    def kill(self, work):
        (node := self.victim()).kill()
        work.await_commits(COMMITS)
        node.start()

    def pause(self, _):
        """Clients wait for its replies, so it wakes to a queue of writes that it must not take."""
        (node := self.victim()).pause()
        self.cluster.write_to_each("probe")
        node.resume()

    def isolate(self, work, break_off):
        break_off(node := self.victim())
        work.await_commits(COMMITS)
        node.heal()

    def cut_from_postgres(self, work):
        self.isolate(work, lambda node: node.to_postgres.cut())

    def stall_postgres(self, work):
        self.isolate(work, lambda node: node.to_postgres.stall())

    def cut_from_s3(self, work):
        self.isolate(work, lambda node: node.to_s3.cut())

    def stall_s3(self, work):
        self.isolate(work, lambda node: node.to_s3.stall())

    def lose_replies(self, work):
        self.cluster.await_serving()
        for node in self.cluster.nodes:
            node.to_postgres.lose_replies(0.01)
            node.to_s3.lose_replies(0.1)
        work.await_commits(2 * COMMITS)
        for relays in zip(*(node.relays for node in self.cluster.nodes), strict=True):
            wait_until(lambda r=relays: sum(each.replies_lost for each in r) > 5, "lost replies")
        for node in self.cluster.nodes:
            node.heal()

    def restart_postgres(self, _):
        self.cluster.services.postgres.crash()
        time.sleep(LEASE_MS / 1000)
        self.cluster.services.postgres.start()

    def restart_s3(self, _):
        self.cluster.services.seaweed.kill()
        self.cluster.services.seaweed.start()


@pytest.mark.parametrize(
    "names",
    [
        "kill pause cut_from_postgres stall_postgres restart_postgres",
        "lose_replies cut_from_s3 stall_s3 restart_s3",
    ],
    ids=["nodes and PostgreSQL", "replies and S3"],
)
def test_no_fault_loses_or_repeats_a_record(cluster, names):
    def then_recover(fault):
        def strike(work):
            print(f"{time.strftime('%X')} {fault.__name__}")
            fault(work)
            print(f"{time.strftime('%X')} its cause is gone")
            cluster.await_serving()

        return strike

    faults = Faults(cluster)
    chosen = [then_recover(getattr(faults, name)) for name in names.split()]
    run_history(cluster, chosen * ROUNDS, COMMITS)


def test_a_node_whose_postgres_is_silent_turns_a_crowd_away(cluster, connect):
    """Were each request to wait out its own call, the last would wait for minutes."""
    node = cluster.nodes[0]
    crowd = [connect(node) for _ in range(400)]
    node.to_postgres.stall()
    waiting = select.poll()
    for client in crowd:
        client.send("metadata", 1, topics=[])
        waiting.register(client.socket, select.POLLIN)
    wait_until(lambda: len(waiting.poll(0)) == len(crowd), "the node to hang up")
    assert all(client.read_frame() is None for client in crowd)
    node.heal()
    cluster.await_serving()
    assert len(cluster.metadata(node).brokers) == 3


def test_any_node_serves_any_request(cluster):
    holdings = Holdings(cluster)
    for node in cluster.nodes:
        holdings.add(node)
    for node in cluster.nodes:
        holdings.check(node)
    admin = cluster.nodes[0].admin_client()
    for number in map(str, admin.list_topics(timeout=60).brokers):
        (configs,) = admin.describe_configs([ConfigResource("broker", number)]).values()
        assert configs.result()["node.id"].value == number
    turns = itertools.cycle(cluster.nodes)
    for statement in (
        "create table t (n int)",
        "insert into t values (1), (2)",
        "update t set n = 3 where n = 1",
        "alter table t add column m int",
    ):
        next(turns).sql(statement)
    next(turns).cli("table", "optimize", "events")
    for node in cluster.nodes:
        assert node.sql("select sum(n)::int n, count(m) m from t") == [{"n": 5, "m": 0}]
        assert node.describe("events")["table_rows"] == 1500
    s3 = [node.s3() for node in cluster.nodes]
    upload = {"Bucket": "files", "Key": "in parts"}
    upload["UploadId"] = s3[0].create_multipart_upload(**upload)["UploadId"]
    part = {"PartNumber": 1, "ETag": s3[1].upload_part(PartNumber=1, Body=b"x", **upload)["ETag"]}
    s3[2].complete_multipart_upload(MultipartUpload={"Parts": [part]}, **upload)
    assert s3[0].get_object(Bucket="files", Key="in parts")["Body"].read() == b"x"


def test_s3_requests_do_not_grow_with_partitions(cluster, connect):
    def puts_for_ten_writes_to_each(partitions):
        cluster.create_topic(topic := f"t{partitions}", partitions)
        leaders = cluster.leaders(topic)
        before = sum(node.to_s3.requests["PUT"] for node in cluster.nodes)
        for node in set(leaders):
            led = [index for index, leader in enumerate(leaders) if leader is node]
            batches = [{"index": index, "records": wire.batch([b"x"])} for index in led]
            client, topics = connect(node), wire.on_partitions(topic, *batches)
            for _ in range(10):
                answer = client.call("produce", 9, acks=-1, timeout_ms=60_000, topics=topics)
                assert not any(result.error for result in answer.topics[0].partitions)
        return sum(node.to_s3.requests["PUT"] for node in cluster.nodes) - before

    cluster.await_serving()
    assert 30 <= puts_for_ten_writes_to_each(3) <= 60
    assert puts_for_ten_writes_to_each(900) <= 90


def test_a_machine_moves_into_a_cluster_and_out_again(cluster, start_server, tmp_path):
    holdings = Holdings(machine := start_server())
    holdings.add(machine)
    holdings.send(machine, "events", 10, 10)
    back_up(machine, tmp_path / "in")
    restore(cluster, tmp_path / "in")
    cluster.await_serving()
    holdings.add(cluster)
    holdings.send(cluster, "events", 10, 10)
    for node in cluster.nodes:
        holdings.check(node)
    back_up(cluster, tmp_path / "out")
    restore(machine := start_server(), tmp_path / "out")
    holdings.add(machine)
    holdings.check(machine)


def test_recovery_from_the_loss_of_postgres(cluster, services, tmp_path):
    postgres, name, moments = services.postgres, cluster.name, []

    def take_backups(work):
        moments.append(Moment(work))
        back_up(cluster, tmp_path / "backup")
        postgres.copy(name, f"{name}_old")

    run_history(cluster, [take_backups], COMMITS)
    cluster.cli("produce", "later", input=b"after the copies\n")

    # The database goes back in time under the running nodes. No node may believe it.
    postgres.sql(f"DROP DATABASE {name} WITH (FORCE)")
    postgres.sql(f"ALTER DATABASE {name}_old RENAME TO {name}")

    def has_noticed(node):
        log = node.log.read_text()
        return "has lost commits" in log or "newer than the metadata" in log

    wait_until(lambda: all(map(has_noticed, cluster.nodes)), "the nodes to notice")
    objects = cluster.objects()
    for node in cluster.nodes:
        node.kill()
    for database in (name, f"{name}_empty"):
        cluster.use_database(database)
        node = cluster.new_node()
        flags = ["--data-dir", node.data_dir, *set_flags(node.settings)]
        refusal = run("serve", *flags, env=node.environment())
        assert "is newer than the metadata" in problem_of(refusal)
    assert cluster.objects() == objects

    with Cluster(services, tmp_path / "new", cluster.settings) as new:
        new.add_nodes(1)
        restore(new, tmp_path / "backup")
        new.add_nodes(1)
        moments[0].check(new)
        assert requests.get(f"{new.url}/health", timeout=60).status_code == 200
