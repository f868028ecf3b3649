"""A cluster on loopback: PostgreSQL, SeaweedFS and any number of nodes.

`python cluster.py FOLDER [KEY=VALUE]...` runs three nodes, on the usual ports, until Ctrl-C.
"""

import contextlib
import os
import signal
import sys
import time
import uuid
from pathlib import Path

import seaweed
import wire
from harness import Server, wait_until
from postgres import Postgres
from relay import Relay


class Services(contextlib.ExitStack):
    """What clusters stand on. Several can share it."""

    def __init__(self, folder, postgres_folder=None, seaweed_ports=None):
        super().__init__()
        self.seaweed = seaweed.Seaweed(Path(folder) / "seaweed", seaweed_ports)
        self.postgres = Postgres(postgres_folder)

    def __enter__(self):
        with contextlib.ExitStack() as started:
            started.enter_context(self.postgres)
            started.enter_context(self.seaweed)
            self.push(started.pop_all())
        return self


class Node(Server):
    """With relays, `to_postgres` and `to_s3` carry all that it says to those two."""

    def __init__(self, cluster, folder, settings):
        postgres, store = cluster.services.postgres, cluster.services.seaweed
        self.relays = [Relay(postgres.port), Relay(store.port)] if cluster.relayed else []
        self.to_postgres, self.to_s3 = self.relays or (postgres, store)
        joining = {
            "meta.url": postgres.url(cluster.database, self.to_postgres.port),
            "pool.hot.disks": seaweed.disk(cluster.name, self.to_s3.port) + cluster.disk_options,
        }
        self.is_paused = False
        folder.mkdir(parents=True, exist_ok=True)
        super().__init__(folder, joining | settings)

    def environment(self):
        others = {name: value for name, value in os.environ.items() if name != "AWS_SESSION_TOKEN"}
        return others | seaweed.ENVIRONMENT

    def start(self, *words, **popen_options):
        return super().start(*words, env=self.environment(), **popen_options)

    def pause(self):
        self.is_paused = True
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.is_paused = False
        self.process.send_signal(signal.SIGCONT)

    def heal(self):
        for relay in self.relays:
            relay.heal()


class Cluster(Server):
    """Has a database and a prefix of its own, both called `name`, and no node at first.

    It stands in for one server: Kafka clients are given every node, and HTTP calls go to the
    first node that is running.
    """

    def __init__(self, services, folder, settings=None, relayed=True, name=None, disk_options=""):
        super().__init__(folder)
        self.services, self.folder, self.settings = services, Path(folder), settings or {}
        self.relayed, self.disk_options = relayed, disk_options
        self.name = name or f"cluster_{uuid.uuid4().hex[:8]}"
        self.nodes = []
        self.use_database(self.name)

    def use_database(self, name):
        """For the nodes that are added from now on."""
        self.database = name
        if [name] not in self.services.postgres.sql("SELECT datname FROM pg_database"):
            self.services.postgres.sql(f"CREATE DATABASE {name}")

    def new_node(self, settings=None):
        """It is not started."""
        folder = self.folder / f"node-{len(self.nodes) + 1}"
        self.nodes.append(Node(self, folder, self.settings | (settings or {})))
        return self.nodes[-1]

    def add_nodes(self, count):
        return [self.new_node().start() for _ in range(count)]

    def running(self):
        alive = [node for node in self.nodes if node.process and node.process.poll() is None]
        return [node for node in alive if not node.is_paused]

    @property
    def kafka(self):
        return ",".join(node.kafka for node in self.nodes if hasattr(node, "kafka"))

    @property
    def url(self):
        return self.running()[0].url

    @property
    def s3_url(self):
        return self.running()[0].s3_url

    def try_writes(self, node, topic, partitions):
        """Sends one record to each, over a bare connection, and gives those that took it."""
        records = wire.batch([b"x"], timestamp=int(time.time() * 1000))
        topics = wire.on_partitions(topic, *({"index": i, "records": records} for i in partitions))
        with contextlib.suppress(OSError), wire.Connection(node) as client:
            answer = client.call("produce", 9, acks=-1, timeout_ms=60_000, topics=topics)
            return {result.index for result in answer.topics[0].partitions if not result.error}
        return set()

    def write_to_each(self, topic):
        """Returns once each partition has taken a record, wherever it is by then."""
        waiting = set(range(len(self.leaders(topic))))

        def all_have_taken_one():
            leaders = self.leaders(topic)
            for node in {leaders[index] for index in waiting} - {None}:
                led = [index for index in waiting if leaders[index] is node]
                waiting.difference_update(self.try_writes(node, topic, led))
            return not waiting

        wait_until(all_have_taken_one, "writes to each partition")

    def metadata(self, node, *topics):
        with wire.Connection(node) as client:
            return client.call("metadata", 1, topics=[{"name": topic} for topic in topics])

    def leaders(self, topic):
        """The node that leads each partition, or None."""
        answer = self.metadata(self.running()[0], topic)
        by_address = {node.kafka: node for node in self.running()}
        by_id = {each.id: by_address.get(f"{each.host}:{each.port}") for each in answer.brokers}
        return [by_id.get(partition.leader) for partition in answer.topics[0].partitions]

    def await_serving(self):
        """Until each node that runs sees them all serve, and no other."""

        def roster(node):
            return {each["kafka"]: each["state"] for each in node.admin("GET", "cluster")["nodes"]}

        def all_agree():
            with contextlib.suppress(OSError, AssertionError):  # while one starts again
                expected = {node.kafka: "serving" for node in self.running()}
                return all(roster(node) == expected for node in self.running())

        wait_until(all_agree, "every node to serve")

    def objects(self):
        return self.services.seaweed.objects(f"{self.name}/")

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        """After a success, checks that each node stops cleanly."""
        with contextlib.ExitStack() as ending:
            for node in self.nodes:
                for relay in node.relays:
                    ending.callback(relay.close)
                if node.process is not None:
                    ending.callback(node.kill if failure else node.stop)
                    node.heal()
                    node.resume()


def serve(folder, settings):
    folder.mkdir(parents=True, exist_ok=True)
    with (
        Services(folder, folder / "postgres", range(9330, 9339)) as services,
        Cluster(services, folder, settings, relayed=False, name="streamlake") as cluster,
    ):
        for number in range(3):
            ports = {"kafka": 9092, "http": 8181, "s3": 9000}
            listen = {f"{name}.listen": f"127.0.0.1:{ports[name] + number}" for name in ports}
            node = cluster.new_node(listen).start(start_new_session=True)
            print(f"Kafka {node.kafka}  HTTP {node.url}  S3 {node.s3_url}  pid {node.process.pid}")
        print(f"Data and logs are in {folder}. Ctrl-C stops the cluster.", flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            signal.pause()
        for node in set(cluster.nodes) - set(cluster.running()):
            node.process = None  # the user has ended it


if __name__ == "__main__":
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    serve(Path(sys.argv[1]).resolve(), dict(word.split("=", 1) for word in sys.argv[2:]))
