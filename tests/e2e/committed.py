"""Making and reading topics whose offsets have gaps."""

from confluent_kafka import OFFSET_BEGINNING, KafkaError, TopicPartition

from harness import wait_until

COMPACT_AT_ONCE = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}


def read_to_end(server, topic, settled=False, **options):
    """Every message that librdkafka gives before it reports each partition's end. With `settled`,
    it waits for open transactions: in a cluster, markers land after the commit is answered."""
    ends = [part["end"] if settled else 0 for part in server.describe(topic)["offsets"]]
    partitions = len(ends)
    consumer = server.consumer(
        enable_auto_commit=False, enable_partition_eof=True, fetch_wait_max_ms=20, **options
    )
    consumer.assign([TopicPartition(topic, p, OFFSET_BEGINNING) for p in range(partitions)])
    messages, ended = [], set()

    def reached_the_ends():
        for message in consumer.consume(100000, 0.05):
            if message.error():
                assert message.error().code() == KafkaError._PARTITION_EOF, message.error()
                if message.offset() >= ends[message.partition()]:
                    ended.add(message.partition())
            else:
                messages.append(message)
        return len(ended) == partitions

    try:
        wait_until(reached_the_ends, f"the end of {topic}")
    finally:
        consumer.close()
    return sorted(messages, key=lambda message: message.partition())
