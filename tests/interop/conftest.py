import os
import re

import pytest

from brokers import run_kafka
from harness import Server
from jvm import FRUGAL_FLAGS
from peers import Peer

NO_DELAY = {"group.initial.rebalance.delay.ms": "0"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A module's tests share one server, as they share one JVM, which is slow to start."""
    server = Server(tmp_path_factory.mktemp("server"), NO_DELAY).start()
    yield server
    server.stop()


@pytest.fixture(scope="session")
def apache_kafka(tmp_path_factory):
    settings = NO_DELAY | {
        "offsets.topic.num.partitions": "1",
        "transaction.state.log.num.partitions": "1",
        "transaction.state.log.replication.factor": "1",
        "transaction.state.log.min.isr": "1",
        "log.retention.ms": "-1",  # the tests' records have old timestamps
        "log.cleaner.backoff.ms": "200",
        "log.cleaner.dedupe.buffer.size": "2000000",
    }
    folder = tmp_path_factory.mktemp("kafka") / "broker"
    with run_kafka(folder, settings, [*FRUGAL_FLAGS, "-Xmx512m"]) as running:
        yield Peer(running.address)


@pytest.fixture(scope="module")
def broker(request):
    """Our server. STREAMLAKE_TEST_ON_KAFKA=1 puts Kafka in its place, to test the tests."""
    if os.environ.get("STREAMLAKE_TEST_ON_KAFKA"):
        return request.getfixturevalue("apache_kafka")
    server = request.getfixturevalue("server")
    return Peer(server.kafka, server)


@pytest.fixture
def topic(request):
    """A name that no other test has."""
    return re.sub(r"[^\w-]+", "_", request.node.name.removeprefix("test_")).removesuffix("_")
