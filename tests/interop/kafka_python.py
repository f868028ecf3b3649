"""The actions of matrix.py through kafka-python."""

from contextlib import closing, contextmanager

import kafka
from kafka.admin import ConfigResource, NewPartitions, NewTopic

from peers import message_of, to_bytes

SOURCE_TOPIC = 1


def send(producer, topic, messages):
    sent = [
        producer.send(
            topic,
            to_bytes(m["value"]),
            to_bytes(m["key"]),
            [(name, to_bytes(content)) for name, content in m["headers"]],
            m["partition"],
            m["timestamp"],
        )
        for m in messages
    ]
    return [future.get(60).offset for future in sent]


def receive(consumer, count):
    records = [next(consumer) for _ in range(count)]
    return [
        message_of(r.partition, r.offset, r.timestamp, r.key, r.value, r.headers) for r in records
    ]


class KafkaPython:
    def __init__(self, address):
        self.address = address
        self.admin = kafka.KafkaAdminClient(bootstrap_servers=address)

    def close(self):
        self.admin.close()

    @contextmanager
    def producer(self, **options):
        producer = kafka.KafkaProducer(bootstrap_servers=self.address, linger_ms=20, **options)
        try:
            yield producer
        finally:
            producer.close(5)

    def member(self, topic, group):
        consumer = kafka.KafkaConsumer(
            topic,
            bootstrap_servers=self.address,
            group_id=group,
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            isolation_level="read_committed",
            consumer_timeout_ms=60000,
            fetch_max_wait_ms=20,
        )
        return closing(consumer)

    def produce(self, topic, messages, settings):
        codec = settings["compression.type"].replace("none", "") or None
        with self.producer(compression_type=codec, enable_idempotence=True) as producer:
            return send(producer, topic, messages)

    def consume(self, topic, group, count):
        with self.member(topic, group) as consumer:
            messages = receive(consumer, count)
            consumer.commit()
        return messages

    def copy(self, topic, target, group, count, commit):
        with self.member(topic, group) as consumer, self.producer(transactional_id=group) as out:
            out.init_transactions()
            out.begin_transaction()
            send(out, target, receive(consumer, count))
            positions = {
                place: kafka.OffsetAndMetadata(consumer.position(place), "", -1)
                for place in consumer.assignment()
            }
            out.send_offsets_to_transaction(positions, group)
            (out.commit_transaction if commit else out.abort_transaction)()

    def create(self, topic, partitions, settings):
        self.admin.create_topics([NewTopic(topic, partitions, 1, topic_configs=settings)])

    def list(self):
        return self.admin.list_topics()

    def describe(self, topic):
        [response] = self.admin.describe_configs([ConfigResource("topic", topic)])
        entries = response.resources[0][-1]
        return {
            "partitions": len(self.admin.describe_topics([topic])[0]["partitions"]),
            "given": {entry[0]: entry[1] for entry in entries if entry[3] == SOURCE_TOPIC},
        }

    def alter(self, topic, settings):
        self.admin.alter_configs([ConfigResource("topic", topic, settings)])

    def grow(self, topic, partitions):
        self.admin.create_partitions({topic: NewPartitions(partitions)})

    def trim(self, topic, offset):
        self.admin.delete_records({kafka.TopicPartition(topic, 0): offset})

    def delete(self, topic):
        self.admin.delete_topics([topic])

    def groups(self):
        return [group[0] for group in self.admin.list_consumer_groups()]

    def committed(self, group, topic):
        commits = sorted(self.admin.list_consumer_group_offsets(group).items())
        return [commit.offset for place, commit in commits if place.topic == topic]

    def delete_group(self, group):
        self.admin.delete_consumer_groups([group])
