"""Transactions, through real clients and on the wire."""

import kafka
import pytest
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from committed import read_to_end
from harness import wait_until
from wire import batch, fetch_fields, on_partitions, produce_fields

TRANSACTIONAL = 0x10


def begun(server, name="id", **options):
    producer = server.producer(transactional_id=name, **options)
    producer.init_transactions(60)
    producer.begin_transaction()
    return producer


def send(producer, *values, topic="t"):
    for value in values:
        producer.produce(topic, value, partition=0)
    assert producer.flush(60) == 0


def values(server, **options):
    return [(message.offset(), message.value()) for message in read_to_end(server, "t", **options)]


def values_by_kafka_python(server, isolation_level="read_committed", **options):
    consumer = kafka.KafkaConsumer(
        bootstrap_servers=server.kafka, isolation_level=isolation_level, **options
    )
    place = kafka.TopicPartition("t", 0)
    consumer.assign([place])
    consumer.seek_to_beginning()
    end, found = consumer.end_offsets([place])[place], []

    def reached_the_end():
        found.extend(consumer.poll(100).get(place, []))
        return consumer.position(place) == end

    wait_until(reached_the_end, "kafka-python to reach the stable offset")
    consumer.close()
    return [(message.offset, message.value) for message in found]


def test_only_committed_records_are_read_from_the_log_the_table_and_parquet(server):
    server.create_table_topic("t", settings={"table.buffer.ms": "-1"})
    first, second = begun(server, "first"), begun(server, "second")
    send(first, b"kept")
    send(second, b"dropped")
    second.abort_transaction()
    second.begin_transaction()
    send(second, b"later")
    second.commit_transaction()
    assert values(server) == []
    assert len(values(server, isolation_level="read_uncommitted")) == 3
    assert server.sql("select count(*) as n from t") == [{"n": 0}]
    assert "open transaction" in server.describe("t")["lag_cause"]

    first.commit_transaction()
    first.begin_transaction()
    send(first, b"dropped at the end")
    first.abort_transaction()
    expected = [(0, b"kept"), (3, b"later")]
    rows = server.sql("select _kafka_offset, _text from t order by 1")
    assert [(row["_kafka_offset"], row["_text"].encode()) for row in rows] == expected
    assert values(server) == values_by_kafka_python(server) == expected

    server.admin("PATCH", "topics/t", {"settings": {"table.buffer.ms": "0"}})
    server.await_only_parquet("t")
    server.restart()
    assert values(server) == values_by_kafka_python(server) == expected
    assert server.cli("consume", "t").stdout == b"kept\nlater\n"


@pytest.mark.parametrize("isolation", ["read_committed", "read_uncommitted"])
def test_many_replies_without_a_record_are_no_error(server, isolation):
    """librdkafka would report a record that is too large from the eleventh on."""
    server.create_table_topic("t")
    producer = begun(server)
    for _ in range(14):
        send(producer, b"dropped")
        producer.abort_transaction()
        server.admin("GET", "tables/default/t")
        producer.begin_transaction()
    send(producer, b"kept")
    producer.commit_transaction()
    server.await_only_parquet("t")
    assert values(server, isolation_level=isolation) == [(28, b"kept")]
    unlimited = {"max_partition_fetch_bytes": 2**31 - 1}
    assert values_by_kafka_python(server, isolation, **unlimited) == [(28, b"kept")]


def test_an_older_producer_and_an_overdue_one_are_fenced(server):
    server.create_topic("t")
    old = begun(server)
    send(old, b"old")
    overdue = begun(server, transaction_timeout_ms=1000, message_timeout_ms=1000)
    overdue.produce("t", b"overdue")
    overdue.flush(60)
    with pytest.raises(KafkaException) as fenced:
        old.commit_transaction(60)
    assert fenced.value.args[0].code() == KafkaError._FENCED

    young = kafka.KafkaProducer(bootstrap_servers=server.kafka, transactional_id="young")
    young.init_transactions()
    young.begin_transaction()
    young.send("t", b"young")
    young.commit_transaction()
    young.close()
    assert [value for _, value in wait_until(lambda: values(server), "a time-out")] == [b"young"]
    with pytest.raises(KafkaException):
        overdue.commit_transaction(60)


def test_offsets_move_with_their_transaction_across_a_kill(server, connect):
    server.create_topic("t")
    consumer = server.consumer(group_id="g")
    producer = begun(server, reconnect_backoff_max_ms=100)

    def committed(stable):
        wanted = [{"name": "t", "partitions": [0]}]
        answer = connect(server).call(
            "offset_fetch", 7, group="g", topics=wanted, require_stable=stable
        )
        return answer.topics[0].partitions[0].error, answer.topics[0].partitions[0].offset

    def send_offset(offset):
        place = TopicPartition("t", 0, offset)
        producer.send_offsets_to_transaction([place], consumer.consumer_group_metadata(), 60)

    send_offset(5)
    server.kill()
    server.start()
    assert (committed(True), committed(False)) == ((88, -1), (0, -1))
    producer.commit_transaction(60)
    producer.begin_transaction()
    send_offset(9)
    assert (committed(True), committed(False)) == ((88, -1), (0, 5))
    producer.abort_transaction(60)
    assert committed(True) == (0, 5)
    consumer.close()


class WireProducer:
    def __init__(self, client, name="id"):
        self.client, self.name = client, name
        began = self.init()
        self.id, self.epoch = began.producer_id, began.producer_epoch

    def init(self, version=4, **fields):
        fields = {"transactional_id": self.name, "timeout_ms": 60000} | fields
        return self.client.call("init_producer_id", version, **fields)

    def call(self, call, version=3, **fields):
        who = {"transactional_id": self.name, "producer_id": self.id, "producer_epoch": self.epoch}
        answer = self.client.call(call, version, **who | fields)
        if hasattr(answer, "error"):
            return answer.error
        return [part.error for topic in answer.topics for part in topic.partitions]

    def add(self, *partitions, **fields):
        topics = [{"name": "t", "partitions": partitions}]
        return self.call("add_partitions_to_txn", topics=topics, **fields)

    def produce(self, sequence, attributes=TRANSACTIONAL):
        records = batch([b"v"], attributes=attributes, producer=(self.id, self.epoch, sequence))
        fields = produce_fields("t", records) | {"transactional_id": self.name}
        return self.client.call("produce", 9, **fields).topics[0].partitions[0].error


def test_each_misstep_gets_kafkas_error(server, connect):
    server.create_topic("t")
    producer = WireProducer(connect(server))
    offsets = {"group": "g", "topics": on_partitions("t", {"offset": 1})}
    assert producer.init(transactional_id="").error == 42
    assert [producer.init(timeout_ms=ms).error for ms in (0, 900001)] == [50, 50]
    assert producer.call("end_txn", commit=True) == producer.produce(0) == 48
    assert producer.call("txn_offset_commit", **offsets) == [48]
    assert producer.add(0, 1) == [55, 3]
    assert producer.add(0, producer_id=12345) == producer.add(0, transactional_id="x") == [49]
    assert [producer.add(0, version=v, producer_epoch=1) for v in (1, 2)] == [[47], [90]]

    assert producer.add(0) == [0]
    assert producer.call("txn_offset_commit", **offsets, generation=3, member_id="m") == [22]
    assert producer.produce(0, attributes=0) == 48
    assert [producer.produce(sequence) for sequence in (0, 0, 2)] == [0, 0, 45]
    assert [producer.call("end_txn", commit=commit) for commit in (True, True, False)] == [0, 0, 48]
    assert producer.produce(1) == 48

    # A producer may ask for its next epoch again if the answer was lost, but a zombie may not.
    had = {"producer_id": producer.id, "producer_epoch": 0}
    assert [producer.init(**had).producer_epoch for _ in range(2)] == [1, 1]
    assert producer.init().producer_epoch == 2
    refused = producer.init(**had)
    assert (refused.error, refused.producer_id, producer.init(3, **had).error) == (90, -1, 47)
    assert producer.produce(1) == 47


def test_tools_see_an_open_transaction_and_can_abort_it(server, connect):
    server.create_topic("t")
    client, reader = connect(server), connect(server)
    producer = WireProducer(client)
    WireProducer(client, "idle")
    client.produce("t", batch([b"plain"], timestamp=500))
    assert (producer.add(0), producer.produce(0)) == ([0], 0)
    wanted = [{"name": "t", "partitions": [0]}]

    def listed(**filters):
        answer = client.call("list_transactions", 1, **filters)
        return sorted((each.transactional_id, each.state) for each in answer.transactions)

    assert listed() == [("id", "Ongoing"), ("idle", "Empty")]
    assert listed(states=["Ongoing"]) == listed(producer_ids=[producer.id]) == [("id", "Ongoing")]
    assert listed(states=["Ongoing"], duration_ms=3600000) == []
    assert client.call("list_transactions", 0, states=["Odd"]).unknown_states == ["Odd"]
    found, missing = client.call(
        "describe_transactions", 0, transactional_ids=["id", "x"]
    ).transactions
    assert (found.timeout_ms, found.producer_id, missing.error) == (60000, producer.id, 105)
    assert [vars(topic) for topic in found.topics] == wanted
    [active] = client.call("describe_producers", 0, topics=wanted).topics[0].partitions[0].producers
    assert (active.producer_id, active.transaction_start_offset) == (producer.id, 1)
    for timestamp, expected in [(-1, 1), (500, 0), (501, -1)]:
        topics = on_partitions("t", {"timestamp": timestamp})
        answer = client.call("list_offsets", 7, isolation_level=1, topics=topics)
        assert answer.topics[0].partitions[0].offset == expected

    fields = fetch_fields("t", 1, isolation_level=1, min_bytes=1, max_wait_ms=50000)
    parked = reader.send("fetch", 12, **fields)
    marker = {"producer_id": producer.id, "producer_epoch": 0, "topics": wanted}
    client.call("write_txn_markers", 1, markers=[marker])
    [fetched] = parked().topics[0].partitions
    assert (fetched.last_stable_offset, fetched.high_watermark) == (3, 3)
    assert [vars(each) for each in fetched.aborted] == [
        {"producer_id": producer.id, "first_offset": 1}
    ]
    assert producer.call("end_txn", commit=True) == 90


def test_a_topic_is_not_deleted_while_a_transaction_keeps_records_from_its_table(server):
    server.create_table_topic("t")
    producer = begun(server)
    send(producer, b"open")
    assert b"a transaction is open" in server.cli("topic", "delete", "t", check=False).stderr
    producer.commit_transaction(60)
    server.cli("topic", "delete", "t")
    assert server.sql("select _text from t") == [{"_text": "open"}]
