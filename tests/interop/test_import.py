"""`topic import` from Apache Kafka."""

import contextlib
import json
import signal
import subprocess
import threading

import pytest
import requests
from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, TopicPartition

import wire
from harness import BINARY, problem_of, wait_until
from peers import FIRST_TIME, Peer, from_librdkafka, in_order, make_messages, send


@pytest.fixture(scope="module")
def ours(server):
    return Peer(server.kafka, server)


@pytest.fixture
def run_import(apache_kafka, server, topic):
    def run(*words, check=True):
        words = ["topic", "import", topic, "--from", apache_kafka.kafka, "--format=json", *words]
        return server.cli(*words, check=check)

    return run


@contextlib.contextmanager
def following(source, server, *topics):
    words = ["topic", "import", *topics, "--from", source.kafka, "--follow", "--format=json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([BINARY, *words, "--server", server.url], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process):
    process.send_signal(signal.SIGINT)
    output, problems = process.communicate(timeout=120)
    assert process.returncode == 0, problems
    return [json.loads(line) for line in output.splitlines()]


def assert_same(source, copy, topic):
    assert copy.bounds(topic) == source.bounds(topic)
    assert copy.read(topic) == source.read(topic)


@contextlib.contextmanager
def transaction(source, topic, messages, commit):
    producer = source.producer({"transactional.id": topic})
    producer.init_transactions(60)
    producer.begin_transaction()
    last = send(producer, topic, messages)[-1]
    yield
    (producer.commit_transaction if commit else producer.abort_transaction)(60)
    wait_until(lambda: source.bounds(topic)[messages[-1]["partition"]][1] > last + 1, "a marker")


def test_offsets_times_settings_and_commits_are_kept(apache_kafka, ours, run_import, topic):
    """Partition 0 starts late and ends in a gap, 1 has gaps within, and 2 is empty."""
    settings = {"retention.ms": "-1", "max.message.bytes": "50000"}
    apache_kafka.create(topic, 3, settings)
    apache_kafka.produce(topic, make_messages(range(400), 2), {"compression.type": "zstd"})
    large = make_messages([1], 2)[0] | {"value": "x" * 900_000}
    apache_kafka.produce(topic, [large], {"compression.type": "gzip"})
    for commit in (False, True, False):
        with transaction(apache_kafka, topic, make_messages(range(20), 2), commit):
            pass
    apache_kafka.produce(topic, make_messages([1], 2))
    apache_kafka.trim(topic, 77)
    apache_kafka.commit(topic, topic, [233, 150, 0], "note")

    report = json.loads(run_import("--compression", "lz4").stdout)
    assert report == {"topic": topic, "partitions": 3, "copied": 345, "groups": 1, "behind": 0}
    assert ours.bounds(topic) == [(77, 233), (0, 235), (0, 0)]
    assert_same(apache_kafka, ours, topic)
    assert ours.describe(topic)["given"].items() >= settings.items()
    commits = [(place.offset, place.metadata) for place in ours.commits(topic)]
    assert commits == [(233, "note"), (150, "note"), (0, "note")]
    assert ours.server.cli("consume", topic, "--format=json").stdout.count(b"\n") == 345

    ours.server.restart()
    ours.move_to_parquet(topic)
    assert_same(apache_kafka, ours, topic)
    assert ours.server.sql(f"select count(*) as n from {topic}") == [{"n": 345}]
    assert ours.produce(topic, make_messages([0], 1)) == [233]


def test_a_compacted_topic_keeps_its_gaps(apache_kafka, ours, run_import, topic):
    settings = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    apache_kafka.create(topic, 1, settings)
    messages = [m | {"key": f"key {m['offset'] ** 2 % 23}"} for m in make_messages(range(300), 1)]
    apache_kafka.produce(topic, messages[:200])
    apache_kafka.produce(
        topic, [messages[200] | {"timestamp": FIRST_TIME + 10**6}]
    )  # a new segment
    wait_until(lambda: len(apache_kafka.read(topic)) <= 13, "Kafka's cleaner")
    apache_kafka.alter(topic, {"min.compaction.lag.ms": str(10**15)})
    run_import()
    apache_kafka.produce(topic, [m | {"key": str(m["offset"])} for m in messages[201:]])
    run_import()
    assert ours.describe(topic)["given"]["cleanup.policy"] == "compact"
    assert_same(apache_kafka, ours, topic)


def test_the_brokers_own_timestamps_are_kept(apache_kafka, ours, run_import, topic):
    apache_kafka.create(topic, 1, {"message.timestamp.type": "LogAppendTime"})
    for n in range(5):
        apache_kafka.produce(topic, make_messages([2 * n, 2 * n + 1], 1))
    run_import()
    assert_same(apache_kafka, ours, topic)
    with ours.consumer(topic) as consumer:
        consumer.assign([TopicPartition(topic, 0, 0)])
        assert consumer.poll(60).timestamp()[0] == TIMESTAMP_LOG_APPEND_TIME


def test_it_stops_short_of_an_open_transaction(apache_kafka, ours, run_import, topic):
    apache_kafka.create(topic, 1)
    apache_kafka.produce(topic, make_messages(range(5), 1))
    with transaction(apache_kafka, topic, make_messages(range(5, 8), 1), commit=True):
        report = json.loads(run_import().stdout)
        assert (report["copied"], report["behind"]) == (5, 3)
    run_import()
    assert_same(apache_kafka, ours, topic)


def test_it_goes_on_after_either_side_is_killed(apache_kafka, ours, server, topic):
    apache_kafka.create(topic, 2)
    turns = (make_messages(range(first, first + 2000), 2) for first in range(0, 10**5, 2000))

    def write_and_await_some():
        before = apache_kafka.bounds(topic)[0][1]
        apache_kafka.produce(topic, next(turns))
        wait_until(lambda: topic in ours.list() and ours.bounds(topic)[0][1] > before, "the copy")
        apache_kafka.produce(topic, next(turns))

    for _ in range(2):
        with following(apache_kafka, server, topic):
            write_and_await_some()
    with following(apache_kafka, server, topic) as process:
        write_and_await_some()
        server.kill()
        server.start()
        write_and_await_some()
        apache_kafka.grow(topic, 3)
        apache_kafka.produce(topic, make_messages(range(30), 3))
        assert [row["behind"] for row in finish(process)] == [0]
    assert_same(apache_kafka, ours, topic)


def test_a_group_moves_in_mid_stream(apache_kafka, ours, server, topic):
    """A producer never pauses while the consumer moves, and moves last."""
    apache_kafka.create(topic, 3)
    sent, received, stop = [], [], threading.Event()

    def produce_until_stopped():
        producer = apache_kafka.producer()
        while not stop.wait(0.01):
            messages = make_messages(range(len(sent), len(sent) + 30), 3)
            send(producer, topic, messages)
            sent.extend(messages)

    def consume(broker, is_done):
        """Commits each time that it has handled some, as an application would."""

        def step():
            if messages := member.consume(70, 0.1):
                received.extend(map(from_librdkafka, messages))
                member.commit(asynchronous=False)
            return is_done()

        with broker.consumer(topic) as member:
            member.subscribe([topic])
            wait_until(step, "records")

    writer = threading.Thread(target=produce_until_stopped)
    with following(apache_kafka, server, topic) as process, contextlib.ExitStack() as cleanup:
        writer.start()
        cleanup.callback(writer.join)
        cleanup.callback(stop.set)
        consume(apache_kafka, lambda: len(received) >= 500)
        left_at = apache_kafka.committed(topic, topic)
        wait_until(lambda: ours.committed(topic, topic) == left_at, "the commits")
        goal = len(sent) + 300
        consume(ours, lambda: len(received) >= goal)
        moved_on = ours.committed(topic, topic)
        cleanup.close()
        finish(process)
    assert ours.committed(topic, topic) == moved_on

    last = make_messages(range(len(sent), len(sent) + 30), 3)
    ours.produce(topic, last)
    consume(ours, lambda: len(received) >= len(sent + last))
    assert in_order(received) == in_order(sent + last)


@pytest.mark.parametrize("own_records", [3, 30])
def test_records_of_its_own_stop_it(apache_kafka, ours, run_import, topic, own_records):
    apache_kafka.create(topic, 1)
    apache_kafka.produce(topic, make_messages(range(10), 1))
    run_import()
    apache_kafka.produce(topic, make_messages(range(10, 20), 1))
    ours.produce(topic, make_messages(range(100, 100 + own_records), 1))
    assert "holds records that are not the source's" in problem_of(run_import(check=False))
    assert ours.bounds(topic) == [(0, 10 + own_records)]


def test_losses_are_named(apache_kafka, ours, run_import, topic):
    apache_kafka.create(topic, 1, {"leader.replication.throttled.replicas": "*"})
    apache_kafka.produce(topic, make_messages(range(10), 1))
    assert b"does without leader.replication.throttled.replicas=*" in run_import().stderr
    apache_kafka.produce(topic, make_messages(range(10, 30), 1))
    apache_kafka.trim(topic, 20)
    assert b"offsets 10 to 19 of partition 0" in run_import().stderr
    assert ours.read(topic) == make_messages([*range(10), *range(20, 30)], 1)


def test_with_no_name_it_copies_all_but_kafkas_own(start_server, topic):
    """The source is a server of ours here, as the shared Kafka has every test's topics."""
    source, target = (Peer(server.kafka, server) for server in (start_server(), start_server()))
    source.create("__own", 1)
    with following(source, target.server) as process:
        for name in ("first", "doomed", "second"):
            source.create(name, 2)
            source.produce(name, make_messages(range(10), 2))
            wait_until(lambda name=name: name in target.list() and target.read(name), name)
        source.delete("doomed")
        assert b"trying again" in process.stderr.readline()
        copied = {row["topic"]: row["copied"] for row in finish(process)}
    assert copied == {"first": 10, "second": 10}
    assert sorted(target.list()) == ["doomed", "first", "second"]


def test_it_copes_with_very_many_small_batches(start_server):
    """Each has a time of its own, so they cannot be joined."""
    source, target = (Peer(server.kafka, server) for server in (start_server(), start_server()))
    source.create("t", 1)
    log_append_time = 8
    for first in range(0, 24000, 8000):
        batches = b"".join(
            n.to_bytes(8) + wire.batch([b"v"], attributes=log_append_time, timestamp=n + 1)[8:]
            for n in range(first, first + 8000)
        )
        url = f"{source.server.url}/admin/v1/topics/t/partitions/0/import?from={first}"
        assert requests.post(url, batches, timeout=60).ok
    target.server.cli("topic", "import", "--from", source.kafka)
    assert_same(source, target, "t")


def test_mistakes_are_explained(apache_kafka, server, run_import, topic, tmp_path):
    def problem(*words, status=1):
        return problem_of(server.cli("topic", "import", *words, check=False), status)

    assert problem(status=2).startswith("'topic import' needs --from")
    assert problem("--from", server.kafka) == f"{server.kafka} is the server itself"
    assert problem(topic, "--from", apache_kafka.kafka).startswith(f"there is no topic {topic}")
    assert "must be none" in problem("--from", apache_kafka.kafka, "--compression=zip", status=2)
    config = tmp_path / "source.properties"
    for text, expected in {"# note\nnonsense": "line 2", "security.protocol=x": "protocol"}.items():
        config.write_text(text)
        assert expected in problem_of(run_import("--source-config", config, check=False))
