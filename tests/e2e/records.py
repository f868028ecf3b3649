"""Sends records and reads them back with their offsets, across any gaps."""

from confluent_kafka import KafkaError, TopicPartition

from harness import wait_until
from table_tools import encode


def fields(message):
    return message.key(), message.value(), message.timestamp()[1], message.headers()


def produce(producer, topic, records):
    """Each record is (partition, key, value). Returns what a consumer must get, by place."""
    sent = {}

    def note(error, message):
        assert error is None, error
        key, value, timestamp, _ = fields(message)
        sent[message.partition(), message.offset()] = key, value, timestamp, [("from", b"test")]

    for partition, key, value in records:
        producer.produce(
            topic, encode(value), key, partition, on_delivery=note, headers={"from": "test"}
        )
    assert producer.flush(60) == 0
    assert len(sent) == len(records)
    return sent


def replay(server, topic, **options):
    partitions = len(server.describe(topic)["offsets"])
    consumer = server.consumer(enable_partition_eof=True, fetch_wait_max_ms=10, **options)
    consumer.assign([TopicPartition(topic, partition, -2) for partition in range(partitions)])
    found, ended = {}, set()

    def has_all():
        for message in consumer.consume(100000, 0.05):
            if message.error():
                assert message.error().code() == KafkaError._PARTITION_EOF, message.error()
                ended.add(message.partition())
            else:
                found[message.partition(), message.offset()] = fields(message)
        return len(ended) == partitions

    try:
        wait_until(has_all, f"the end of {topic}")
    finally:
        consumer.close()
    return found
