"""Kafka's own tools, Kafka Streams with exactly-once, and a distributed Connect worker."""

import collections
import json
import random
import re

import pytest
import requests

from harness import wait_until
from jvm import JavaError, JavaProgram
from peers import FIRST_TIME, make_messages, message_of, receive

TOOLS = "org.apache.kafka.tools"


@pytest.fixture(scope="module")
def java(broker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("java")
    source, jars = "KafkaApplications.java", "kafka-apps kafka"
    with JavaProgram(source, jars, folder, broker.kafka, ["-Xmx512m"]) as program:
        yield lambda action, **fields: program.ask({"action": action} | fields)


@pytest.fixture
def tool(java, broker):
    def run(name, words):
        words = ["--bootstrap-server", broker.kafka, *words.split()]
        return java("tool", tool=name, words=words)

    return run


def rows_of(printed):
    """A table with a line of headings, whose cells have no spaces."""
    headings, *rows = (line.split() for line in printed.splitlines() if line.strip())
    return [dict(zip(headings, row, strict=True)) for row in rows]


def crash(broker):
    if broker.server:
        broker.server.kill()
        broker.server.start()


def test_topic_tool(tool, broker, topic):
    def topics(words):
        return tool(f"{TOOLS}.TopicCommand", words)

    created = topics(f"--create --topic {topic} --partitions 2 --config cleanup.policy=compact")
    assert f"Created topic {topic}." in created
    with pytest.raises(JavaError, match="already exists"):
        topics(f"--create --topic {topic}")
    assert topic in topics("--list").split()
    topics(f"--alter --topic {topic} --partitions 3")
    wait_until(lambda: broker.partitions(topic) == 3, "the new partition")
    described = topics(f"--describe --topic {topic}")
    assert re.search(r"PartitionCount: 3\tReplicationFactor: 1.*cleanup.policy=compact", described)
    assert re.findall(r"Partition: (\d)\tLeader: \d", described) == ["0", "1", "2"]
    assert topics("--describe --unavailable-partitions") == ""
    topics(f"--delete --topic {topic}")
    wait_until(lambda: topic not in topics("--list").split(), "the topic to go")


def test_config_tool(tool, broker, topic):
    def configs(words):
        return tool("kafka.admin.ConfigCommand", words)

    broker.create(topic, 1)
    configs(f"--alter --topic {topic} --add-config retention.ms=5000,max.message.bytes=900")
    configs(f"--alter --topic {topic} --add-config cleanup.policy=[compact,delete]")
    configs(f"--alter --topic {topic} --delete-config retention.ms")
    given = {"max.message.bytes": "900", "cleanup.policy": "compact,delete"}
    wait_until(lambda: broker.describe(topic)["given"] == given, "the settings")
    described = configs(f"--describe --topic {topic}")
    assert dict(re.findall(r"^  ([\w.]+)=(\S+)", described, re.M)) == given
    assert "message.timestamp.type=CreateTime" in configs(f"--describe --topic {topic} --all")
    assert "num.partitions=1" in configs("--describe --entity-type brokers --all")
    with pytest.raises(JavaError, match="status 1"):
        configs(f"--alter --topic {topic} --add-config retension.ms=1")


def test_group_tool(tool, broker, topic):
    def groups(words):
        return tool(f"{TOOLS}.consumer.group.ConsumerGroupCommand", words)

    def lags():
        rows = rows_of(groups(f"--describe --group {topic}"))
        return sorted((row["PARTITION"], row["CURRENT-OFFSET"], row["LAG"]) for row in rows)

    broker.create(topic, 2)
    broker.produce(topic, make_messages(range(20), 2))
    with broker.consumer(topic, {"client.id": "first"}) as member:
        member.subscribe([topic])
        receive(member, 20)
        member.commit(asynchronous=False)
        broker.produce(topic, make_messages(range(20, 26), 2))
        assert lags() == [("0", "10", "3"), ("1", "10", "3")]
        [row] = rows_of(groups(f"--describe --group {topic} --members"))
        assert (row["CLIENT-ID"], row["#PARTITIONS"]) == ("first", "2")
        assert re.search(r"range +Stable +1", groups(f"--describe --group {topic} --state"))
        assert re.search(rf"{topic} +Stable", groups("--list --state"))

    reset = f"--reset-offsets --execute --group {topic} --topic {topic}"
    groups(f"{reset} --to-earliest")
    assert broker.committed(topic, topic) == [0, 0]
    groups(f"{reset}:1 --shift-by 4")
    assert broker.committed(topic, topic) == [0, 4]
    groups(f"{reset} --to-datetime 2023-11-14T22:13:20.100Z")  # 100 ms after FIRST_TIME
    assert broker.committed(topic, topic) == [4, 2]
    groups(f"--delete-offsets --group {topic} --topic {topic}:0")
    assert broker.committed(topic, topic) == [2]
    assert "successful" in groups(f"--delete --group {topic}")
    assert topic not in groups("--list").split()


def test_offset_tools(tool, broker, topic, tmp_path):
    broker.create(topic, 1)
    broker.produce(topic, make_messages(range(20), 1))
    plan = tmp_path / "plan.json"
    plan.write_text(json.dumps({"partitions": [{"topic": topic, "partition": 0, "offset": 5}]}))
    assert "low_watermark: 5" in tool(f"{TOOLS}.DeleteRecordsCommand", f"--offset-json-file {plan}")
    for time, offset in {"earliest": 5, "latest": 20, FIRST_TIME + 200: 13}.items():
        printed = tool(f"{TOOLS}.GetOffsetShell", f"--topic {topic} --time {time}")
        assert printed == f"{topic}:0:{offset}\n"


def test_streams_counts_each_word_once(java, broker, topic, tmp_path):
    """Through a thread that dies in a transaction, a killed broker, and a loss of local state."""
    target, chance, totals = f"{topic}_counts", random.Random(1), collections.Counter()
    for name in (topic, target):
        broker.create(name, 2)

    def start(state):
        settings = {
            "application.id": topic,
            "processing.guarantee": "exactly_once_v2",
            "state.dir": str(tmp_path / state),
            "statestore.cache.max.bytes": "0",
            "repartition.purge.interval.ms": "100",
            "session.timeout.ms": "6000",
            "heartbeat.interval.ms": "300",
            "enable.metrics.push": "false",
        }
        java("start_streams", topic=topic, target=target, settings=settings)

    def send(*more):
        lines = [[*chance.choices("abcdefg", k=5), *more * (n == 50)] for n in range(100)]
        totals.update(word for line in lines for word in line)
        values = [" ".join(line).encode() for line in lines]
        messages = [message_of(n % 2, 0, FIRST_TIME, None, v, []) for n, v in enumerate(values)]
        broker.produce(topic, messages)

    def await_counts():
        wait_until(lambda: len(broker.read(target)) >= totals.total(), "the counts", 180)
        counts = collections.defaultdict(list)
        for message in broker.read(target):
            counts[message["key"]].append(int(message["value"]))
        assert counts == {word: list(range(1, total + 1)) for word, total in totals.items()}

    start("first")
    send("crash")
    await_counts()
    send()
    crash(broker)
    await_counts()
    assert java("stop_streams") is True

    start("second")
    send()
    await_counts()
    [repartition] = (name for name in broker.list() if re.match(f"{topic}.*-repartition", name))
    wait_until(lambda: any(first for first, _ in broker.bounds(repartition)), "a purge")
    java("stop_streams")


def test_connect_copies_each_line_once(java, broker, topic, tmp_path):
    """A second worker finds the connectors and their offsets in the compacted topics."""
    source, sink = tmp_path / "source", tmp_path / "sink"
    settings = {
        "group.id": topic,
        "listeners": "http://127.0.0.1:0",
        "rest.advertised.host.name": "127.0.0.1",
        "plugin.discovery": "service_load",
        "exactly.once.source.support": "enabled",
        "offset.flush.interval.ms": "200",
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "value.converter": "org.apache.kafka.connect.storage.StringConverter",
    }
    for kind in ("config", "offset", "status"):
        settings[f"{kind}.storage.topic"] = f"{topic}_{kind}"
        if not broker.server:  # a lone Kafka refuses the default of 3
            settings[f"{kind}.storage.replication.factor"] = "1"

    def await_copy(lines):
        source.touch()
        with source.open("a") as file:
            file.writelines(f"line {n}\n" for n in lines)
        wait_until(lambda: sink.exists() and f"line {lines[-1]}\n" in sink.read_text(), "the sink")
        assert sink.read_text() == source.read_text()

    def states(url):
        found = requests.get(f"{url}connectors?expand=status", timeout=60).json()
        return [task["state"] for each in found.values() for task in each["status"]["tasks"]]

    url = java("start_connect", settings=settings)
    for name, config in {
        "source": {"connector.class": "FileStreamSource", "file": str(source), "topic": topic},
        "sink": {"connector.class": "FileStreamSink", "file": str(sink), "topics": topic},
    }.items():
        reply = requests.put(f"{url}connectors/{name}/config", json=config, timeout=120)
        assert reply.ok, reply.text
    await_copy(range(500))
    java("stop_connect")

    crash(broker)
    url = java("start_connect", settings=settings)
    await_copy(range(500, 1000))
    wait_until(lambda: states(url) == ["RUNNING"] * 2, "both tasks to be reported")
    java("stop_connect")
