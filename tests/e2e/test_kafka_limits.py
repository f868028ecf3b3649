"""Limits on what clients can make the server keep."""

import pytest
from confluent_kafka import KafkaError, KafkaException, TopicPartition


def test_a_record_too_large_to_replay_uncompressed_is_refused(server):
    server.create_table_topic("large")
    producer = server.producer(compression_type="zstd", message_max_bytes=100_000_000)
    outcomes = []
    for size in (65 << 20, 3):
        producer.produce("large", b"x" * size, on_delivery=lambda error, _: outcomes.append(error))
        assert producer.flush(60) == 0
    assert [error and error.code() for error in outcomes] == [KafkaError.MSG_SIZE_TOO_LARGE, None]
    assert [message.value() for message in server.read_all("large")] == [b"xxx"]


def test_committed_offsets_have_a_limit_that_spares_known_groups(server):
    partitions = 10_000
    server.create_topic("wide", partitions)

    def commit(group, offset):
        consumer = server.consumer(group_id=group)
        offsets = [TopicPartition("wide", p, offset, "m" * 4000) for p in range(partitions)]
        try:
            return consumer.commit(offsets=offsets, asynchronous=False)
        finally:
            consumer.close()

    for group in range(6):  # of 41 MB each
        commit(f"group-{group}", 1)
    with pytest.raises(KafkaException) as refusal:
        commit("one-more", 1)
    assert refusal.value.args[0].code() == KafkaError.INVALID_COMMIT_OFFSET_SIZE
    assert {part.error for part in commit("group-0", 1 << 40)} == {None}

    server.admin("DELETE", "topics/wide")
    server.create_topic("wide", partitions)
    assert {part.error for part in commit("one-more", 1)} == {None}
