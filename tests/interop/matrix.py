"""The clients that pass the same tests. docs/compatibility.md is made from this table.

Each is driven through the same actions, with the messages of peers.py:

  produce       topic, messages, settings (of which compression.type): gives the offsets
  consume       topic, group, count: joins, reads what is committed, commits, gives the messages
  copy          topic, target, group, count, commit: writes what it reads, and the group's
                offsets, in one transaction, which it commits or aborts
  create        topic, partitions, settings
  describe      topic: gives `partitions`, and the settings that were `given`
  alter         topic, settings
  grow          topic, partitions
  trim          topic, offset: deletes the records of partition 0 before it
  delete        topic
  committed     group, topic: gives each partition's offset
  delete_group  group
  list, groups  give names
"""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT
from jvm import JavaProgram
from kafka_python import KafkaPython
from peers import Peer
from program import Program

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
TOOLS = ROOT / ".env/clients/bin"
BUILT = ROOT / "build/clients"


@dataclass
class Client:
    name: str
    version: str
    # Takes the broker's address and a folder. Its context gives a function that does an action.
    start: Callable
    codecs: tuple = CODECS
    odd_nulls: bool = True


@contextlib.contextmanager
def actions_of(program):
    with program:
        yield lambda action, **fields: program.ask({"action": action, "settings": {}} | fields)


def start_java(jars, address, folder):
    return actions_of(JavaProgram("KafkaClients.java", jars, folder, address, ["-Xmx256m"]))


def start_go(library, address, folder):
    return actions_of(Program([BUILT / "go", library, address], folder / "go.log"))


def start_kafkajs(address, folder):
    command = [TOOLS / "node", Path(__file__).parent / "js/client.js", address]
    environment = {"NODE_PATH": str(BUILT / "js/node_modules")}
    return actions_of(Program(command, folder / "node.log", environment))


@contextlib.contextmanager
def start_librdkafka(address, _folder):
    peer = Peer(address)
    yield lambda action, **fields: getattr(peer, action)(**fields)


@contextlib.contextmanager
def start_kafka_python(address, _folder):
    with contextlib.closing(KafkaPython(address)) as client:
        yield lambda action, **fields: getattr(client, action)(**fields)


CLIENTS = [
    Client("Java", "4.3", functools.partial(start_java, "kafka")),
    Client("Java", "3.9", functools.partial(start_java, "kafka-3")),
    Client("librdkafka", "2.14", start_librdkafka),
    Client("kafka-python", "2.3", start_kafka_python, odd_nulls=False),
    Client("franz-go", "1.22", functools.partial(start_go, "franz-go")),
    Client("sarama", "1.62", functools.partial(start_go, "sarama")),
    Client("kafkajs", "2.2", start_kafkajs, codecs=("none", "gzip"), odd_nulls=False),
]
