"""What the tests of Kafka's admin calls share."""

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource


def only(futures):
    (future,) = futures.values()
    return future.result(60)


def refusal(futures):
    with pytest.raises(KafkaException) as raised:
        only(futures)
    return raised.value.args[0]


def change(admin, name, changes, kind="topic", operation="SET", **options):
    """None takes a setting back to its default."""
    entries = [
        ConfigEntry(
            key, value, incremental_operation=AlterConfigOpType[operation if value else "DELETE"]
        )
        for key, value in changes.items()
    ]
    resource = ConfigResource(kind, name, incremental_configs=entries)
    return admin.incremental_alter_configs([resource], **options)
