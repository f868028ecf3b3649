"""A broker of either make as librdkafka sees it, and the messages that the tests send.

A message is a dict, fit for JSON: its bytes are Latin-1 text.
"""

import contextlib
import json
import random

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    ConsumerGroupTopicPartitions,
    KafkaError,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ConfigSource,
    NewPartitions,
    NewTopic,
)

from harness import wait_until

FIRST_TIME = 1_700_000_000_000


def make_messages(numbers, partitions, odd_nulls=True):
    """Message n has offset n // partitions. Times rise, but not steadily.

    Some clients cannot send `odd_nulls`: a null header, or a null key with a null value.
    """
    odd = None if odd_nulls else ""

    def make(n):
        noise = random.Random(n).randbytes(n % 50).decode("latin-1")
        document = json.dumps({"n": n, "city": f"city {n % 7}", "price": n / 4})
        headers = [[], [["a", odd]], [["a", ""], ["a", noise]], [["é", "1"]], []]
        return {
            "partition": n % partitions,
            "offset": n // partitions,
            "timestamp": FIRST_TIME + n * 10 + n * 37 % 100,
            "key": [None if n % 7 else odd, "", f"key {n}", noise][n % 4],
            "value": [None, "", noise, "plain text", document, document, document][n % 7],
            "headers": headers[n % 5],
        }

    return [make(n) for n in numbers]


def in_order(messages):
    """The sort is stable, so it hides no disorder within a partition."""
    return sorted(messages, key=lambda message: message["partition"])


def to_bytes(text):
    return None if text is None else text.encode("latin-1")


def to_text(data):
    return None if data is None else data.decode("latin-1")


def message_of(partition, offset, timestamp, key, value, headers):
    return {
        "partition": partition,
        "offset": offset,
        "timestamp": timestamp,
        "key": to_text(key),
        "value": to_text(value),
        "headers": [[name, to_text(content)] for name, content in headers or []],
    }


def from_librdkafka(m):
    assert not m.error(), m.error()
    return message_of(m.partition(), m.offset(), m.timestamp()[1], m.key(), m.value(), m.headers())


def send(producer, topic, messages):
    """Returns the offsets that were acknowledged."""
    offsets = [None] * len(messages)
    for i, m in enumerate(messages):
        producer.produce(
            topic,
            to_bytes(m["value"]),
            to_bytes(m["key"]),
            m["partition"],
            on_delivery=lambda error, sent, i=i: offsets.__setitem__(i, error or sent.offset()),
            timestamp=m["timestamp"],
            headers=[(name, to_bytes(content)) for name, content in m["headers"]],
        )
    assert producer.flush(60) == 0
    assert all(isinstance(offset, int) for offset in offsets), offsets
    return offsets


def receive(consumer, count):
    messages = []

    def has_all():
        messages.extend(map(from_librdkafka, consumer.consume(count - len(messages), 0.1)))
        return len(messages) == count

    wait_until(has_all, f"{count} records")
    return messages


def only_result(futures):
    [future] = futures.values()
    return future.result(60)


class Peer:
    """Its methods include the actions of matrix.py. `server` is None for Apache Kafka."""

    def __init__(self, address, server=None):
        self.kafka, self.server = address, server
        self.options = {"bootstrap.servers": address, "enable.metrics.push": False}
        self.admin = AdminClient(self.options)

    def producer(self, settings=None):
        return Producer(self.options | {"max.in.flight": 1} | (settings or {}))

    def consumer(self, group, settings=None):
        defaults = {
            "group.id": group,
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "check.crcs": True,
            "fetch.wait.max.ms": 20,
        }
        return contextlib.closing(Consumer(self.options | defaults | (settings or {})))

    def move_to_parquet(self, topic):
        if self.server:
            self.alter(topic, {"table.enable": "true", "table.buffer.ms": "0"})
            self.server.await_only_parquet(topic)

    def read(self, topic):
        """Every committed message, by partition and then offset."""
        unread = set(range(self.partitions(topic)))
        messages = []
        with self.consumer("reader", {"enable.partition.eof": True}) as consumer:
            consumer.assign([TopicPartition(topic, p, OFFSET_BEGINNING) for p in unread])

            def has_all():
                for message in consumer.consume(10000, 0.05):
                    if message.error() and message.error().code() == KafkaError._PARTITION_EOF:
                        unread.discard(message.partition())
                    else:
                        messages.append(from_librdkafka(message))
                return not unread

            wait_until(has_all, f"the end of {topic}")
        return in_order(messages)

    def bounds(self, topic):
        """Each partition's first offset and end."""
        with self.consumer("reader") as consumer:
            places = [TopicPartition(topic, p) for p in range(self.partitions(topic))]
            return [consumer.get_watermark_offsets(place, 60) for place in places]

    def partitions(self, topic):
        """0 if it does not exist."""
        found = self.admin.list_topics(timeout=60).topics.get(topic)
        return sum(part.leader >= 0 for part in found.partitions.values()) if found else 0

    def commit(self, group, topic, offsets, metadata=""):
        places = [TopicPartition(topic, p, offset, metadata) for p, offset in enumerate(offsets)]
        with self.consumer(group) as consumer:
            consumer.commit(offsets=places, asynchronous=False)

    def commits(self, group):
        """The group's stable commits, as TopicPartitions."""
        wanted = [ConsumerGroupTopicPartitions(group)]
        found = only_result(self.admin.list_consumer_group_offsets(wanted, require_stable=True))
        return sorted(found.topic_partitions, key=lambda place: (place.topic, place.partition))

    def produce(self, topic, messages, settings=None):
        return send(self.producer(settings), topic, messages)

    def consume(self, topic, group, count):
        with self.consumer(group) as consumer:
            consumer.subscribe([topic])
            messages = receive(consumer, count)
            consumer.commit(asynchronous=False)
        return messages

    def copy(self, topic, target, group, count, commit):
        producer = self.producer({"transactional.id": group})
        producer.init_transactions(60)
        with self.consumer(group) as consumer:
            consumer.subscribe([topic])
            producer.begin_transaction()
            send(producer, target, receive(consumer, count))
            positions = consumer.position(consumer.assignment())
            producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata(), 60)
            (producer.commit_transaction if commit else producer.abort_transaction)(60)

    def create(self, topic, partitions, settings=None):
        only_result(self.admin.create_topics([NewTopic(topic, partitions, config=settings or {})]))
        wait_until(lambda: self.partitions(topic) == partitions, f"the leaders of {topic}")

    def list(self):
        return list(self.admin.list_topics(timeout=60).topics)

    def describe(self, topic):
        entries = only_result(self.admin.describe_configs([ConfigResource("topic", topic)]))
        own = ConfigSource.DYNAMIC_TOPIC_CONFIG.value
        given = {name: entry.value for name, entry in entries.items() if entry.source == own}
        return {"partitions": self.partitions(topic), "given": given}

    def alter(self, topic, settings):
        changes = [
            ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
            for name, value in settings.items()
        ]
        resource = ConfigResource("topic", topic, incremental_configs=changes)
        only_result(self.admin.incremental_alter_configs([resource]))

    def grow(self, topic, partitions):
        only_result(self.admin.create_partitions([NewPartitions(topic, partitions)]))
        wait_until(lambda: self.partitions(topic) == partitions, f"the leaders of {topic}")

    def trim(self, topic, offset):
        only_result(self.admin.delete_records([TopicPartition(topic, 0, offset)]))

    def delete(self, topic):
        only_result(self.admin.delete_topics([topic]))

    def groups(self):
        return [group.group_id for group in self.admin.list_consumer_groups().result(60).valid]

    def committed(self, group, topic):
        return [place.offset for place in self.commits(group) if place.topic == topic]

    def delete_group(self, group):
        only_result(self.admin.delete_consumer_groups([group]))
