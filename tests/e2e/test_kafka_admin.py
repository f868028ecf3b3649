"""Topics and their settings, through Kafka's admin calls."""

import contextlib

import kafka
import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, KafkaError, TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ConfigResource,
    NewTopic,
    ResourcePatternType,
    ResourceType,
)

from kafka_tools import change, only, refusal
from wire import batch, on_partitions

pytestmark = pytest.mark.filterwarnings("ignore:alter_configs has been deprecated")


def given_settings(admin, topic):
    entries = only(admin.describe_configs([ConfigResource("topic", topic)]))
    return {name: entry.value for name, entry in entries.items() if not entry.is_default}


def test_create_topics(start_server):
    server = start_server({"num.partitions": 3})
    admin = server.admin_client()
    only(admin.create_topics([NewTopic("default")]))
    only(admin.create_topics([NewTopic("five", 5, 3, config={"retention.ms": "5000"})]))
    only(admin.create_topics([NewTopic("only-checked", 1)], validate_only=True))
    for topic, code in [
        (NewTopic("five", 1), KafkaError.TOPIC_ALREADY_EXISTS),
        (NewTopic("a/b", 1), KafkaError.TOPIC_EXCEPTION),
        (NewTopic("..", 1), KafkaError.TOPIC_EXCEPTION),
        (NewTopic("x" * 250, 1), KafkaError.TOPIC_EXCEPTION),
        (NewTopic("t", 1, config={"retention.ms": "soon"}), KafkaError.INVALID_CONFIG),
    ]:
        assert refusal(admin.create_topics([topic])).code() == code
    server.restart()
    admin = server.admin_client()
    topics = admin.list_topics(timeout=60).topics
    assert {name: len(topics[name].partitions) for name in topics} == {"default": 3, "five": 5}
    assert given_settings(admin, "five") == {"retention.ms": "5000"}


def test_a_topic_made_again_starts_afresh(server, connect):
    admin = server.admin_client()
    only(admin.create_topics([NewTopic("t", 1, config={"retention.ms": "500000"})]))
    server.cli("produce", "t", input=b"old 1\nold 2\n")
    committed = [ConsumerGroupTopicPartitions("g", [TopicPartition("t", 0, 2)])]
    only(admin.alter_consumer_group_offsets(committed))
    old_id = connect(server).call("metadata", 12, topics=None).topics[0].id

    only(admin.delete_topics(["t"]))
    assert refusal(admin.delete_topics(["t"])).code() == KafkaError.UNKNOWN_TOPIC_OR_PART
    only(admin.create_topics([NewTopic("t", 1)]))
    server.cli("produce", "t", input=b"new\n")
    ids = set()
    for _ in ("before a crash", "after it"):
        admin = server.admin_client()
        assert [(m.offset(), m.value()) for m in server.read_all("t")] == [(0, b"new")]
        assert given_settings(admin, "t") == {}
        offsets = only(admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions("g")]))
        assert offsets.topic_partitions == []
        ids.add(connect(server).call("metadata", 12, topics=None).topics[0].id)
        server.kill()
        server.start()
    assert len(ids) == 1 and not ids & {old_id, bytes(16)}


def test_alter_settings(server):
    server.create_topic("t", settings={"retention.ms": "5000", "cache.enable": "false"})
    admin = server.admin_client()
    only(change(admin, "t", {"table.enable": "TRUE", "cache.enable": None}))
    only(change(admin, "t", {"retention.ms": "1"}, validate_only=True))
    assert given_settings(admin, "t") == {"retention.ms": "5000", "table.enable": "true"}
    only(admin.alter_configs([ConfigResource("topic", "t", {"segment.ms": "7"})]))
    assert given_settings(admin, "t") == {"segment.ms": "7"}
    missing = change(admin, "missing", {"segment.ms": "7"})
    assert refusal(missing).code() == KafkaError.UNKNOWN_TOPIC_OR_PART


def test_a_bad_setting_is_refused_with_its_cause_and_changes_nothing(server):
    server.create_topic("t")
    admin = server.admin_client()
    for name, value, cause in [
        ("retension.ms", "1", "did you mean retention.ms?"),
        ("retention.ms", "1h", "whole number"),
        ("retention.ms", "x" + "é" * 500, "whole number"),
        ("x" + "é" * 500, "1", "unknown topic setting"),
        ("é" * 500, "1", "unknown topic setting"),
        ("remote.storage.enable", "true", "supported in this version"),
        ("table.mode", "merge", "upsert"),
        ("table.format", "xml", "avro"),
    ]:
        settings = {"segment.ms": "7", name: value}
        for futures in (
            change(admin, "t", settings),
            admin.alter_configs([ConfigResource("topic", "t", settings)]),
            admin.create_topics([NewTopic("other", 1, config=settings)]),
        ):
            error = refusal(futures)
            assert error.code() == KafkaError.INVALID_CONFIG and cause in error.str()
    assert given_settings(admin, "t") == {}
    assert list(admin.list_topics(timeout=60).topics) == ["t"]


def test_the_broker_describes_itself(start_server):
    server = start_server({"num.partitions": 3})
    admin = server.admin_client()
    cluster = admin.describe_cluster().result(60)
    assert cluster.cluster_id == server.admin("GET", "status")["cluster_id"]
    assert [f"{node.host}:{node.port}" for node in cluster.nodes] == [server.kafka]
    entry = only(admin.describe_configs([ConfigResource("broker", "0")]))["num.partitions"]
    assert (entry.value, entry.is_read_only) == ("3", True)


def test_kafka_python_admin(server):
    with contextlib.closing(kafka.KafkaAdminClient(bootstrap_servers=server.kafka)) as admin:
        admin.create_topics([kafka.admin.NewTopic("t", 2, 1, topic_configs={"segment.ms": "7"})])
        assert len(admin.describe_topics(["t"])[0]["partitions"]) == 2
        resource = kafka.admin.ConfigResource("topic", "t", {"retention.ms": "9"})
        admin.alter_configs([resource])
        ((*_, entries),) = admin.describe_configs([resource])[0].resources
        assert [entry[:2] for entry in entries] == [("retention.ms", "9")]
        with pytest.raises(kafka.errors.InvalidPartitionsError):
            admin.create_topics([kafka.admin.NewTopic("none", 0, 1)])
        admin.delete_topics(["t"])
        assert admin.list_topics() == []


@pytest.mark.parametrize("allowed", [True, False])
def test_automatic_creation(start_server, connect, allowed):
    server = start_server({"auto.create.topics.enable": allowed, "topic.defaults.segment.ms": 7})
    wire = connect(server)

    def error_of(name, asks):
        answer = wire.call("metadata", 12, topics=[{"name": name}], allow_auto_creation=asks)
        return answer.topics[0].error

    assert error_of("t", asks=False) == KafkaError.UNKNOWN_TOPIC_OR_PART
    assert error_of("not a name", asks=True) == KafkaError.TOPIC_EXCEPTION
    assert error_of("t", asks=True) == (0 if allowed else KafkaError.UNKNOWN_TOPIC_OR_PART)
    if allowed:
        assert given_settings(server.admin_client(), "t") == {"segment.ms": "7"}


def test_what_web_uis_ask_of_a_cluster(start_server, connect):
    server = start_server({"topic.defaults.retention.ms": 5000})
    server.create_topic("t", 2)
    client, admin = connect(server), server.admin_client()
    client.produce("t", batch([bytes(10_000)]))
    (log_dir,) = client.call("describe_log_dirs", 4, topics=None).dirs
    sizes = [(t.name, p.index, p.bytes // 1000) for t in log_dir.topics for p in t.partitions]
    assert (log_dir.error, sizes) == (0, [("t", 0, 10), ("t", 1, 0)])

    broker = only(admin.describe_configs([ConfigResource("broker", "0")]))
    assert [broker[name].value for name in ("delete.topic.enable", "log.retention.ms")] == [
        "true",
        "5000",
    ]
    resources = client.call("list_config_resources", 1).resources
    assert [(each.type, each.name) for each in resources] == [(2, "t"), (4, "0")]

    acl = AclBinding(
        ResourceType.TOPIC,
        "t",
        ResourcePatternType.LITERAL,
        "User:u",
        "*",
        AclOperation.READ,
        AclPermissionType.DENY,
    )
    assert refusal(admin.create_acls([acl])).code() == KafkaError.SECURITY_DISABLED
    assert admin.describe_user_scram_credentials().result(60) == {}
    entry = {"entity": [{"type": "user", "name": "u"}], "changes": [{"key": "producer_byte_rate"}]}
    (refused,) = client.call("alter_client_quotas", 1, entries=[entry]).entries
    assert refused.error and "quota.records.per.second" in refused.message


def test_replicas_stay_where_they_are(server, connect):
    server.create_topic("t", 3)
    client = connect(server)
    topics = on_partitions("t", *({"replicas": each} for each in ([0], [1], None, [0])))
    (moved,) = client.call("alter_partition_reassignments", 0, topics=topics).topics
    assert [partition.error for partition in moved.partitions] == [
        0,
        KafkaError.INVALID_REPLICA_ASSIGNMENT,
        KafkaError.NO_REASSIGNMENT_IN_PROGRESS,
        KafkaError.UNKNOWN_TOPIC_OR_PART,
    ]
    assert client.call("list_partition_reassignments", 0, topics=None).topics == []
    (elected,) = client.call("elect_leaders", 2, topics=[{"name": "t", "partitions": [0]}]).topics
    assert elected.partitions[0].error == KafkaError.ELECTION_NOT_NEEDED


def test_a_setting_that_is_taken_away_falls_to_the_servers_default(start_server):
    server = start_server()
    server.create_topic("older")
    server.settings |= {"topic.defaults.retention.ms": -1, "topic.defaults.table.enable": "true"}
    server.restart()
    server.create_topic("t", settings={"retention.ms": "5000"})
    server.create_topic("plain", settings={"table.enable": "false"})
    admin = server.admin_client()
    only(change(admin, "t", {"retention.ms": None}))
    assert given_settings(admin, "t") == {"retention.ms": "-1", "table.enable": "true"}
    for topic, kept in [
        ("t", {"retention.ms": "-1", "table.enable": "true"}),
        ("plain", {"retention.ms": "-1"}),
        ("older", {}),
    ]:
        only(admin.alter_configs([ConfigResource("topic", topic, {"segment.ms": "7"})]))
        assert given_settings(admin, topic) == kept | {"segment.ms": "7"}


def test_an_import_prefers_the_sources_settings_to_the_servers_defaults(start_server):
    source, copy = start_server(), start_server({"topic.defaults.retention.ms": 86400000})
    for topic in ("new", "known"):
        source.create_topic(topic, settings={"retention.ms": "-1"})
    copy.create_topic("known")
    warnings = copy.cli("topic", "import", "--from", source.kafka).stderr.decode()
    assert copy.describe("new")["settings"] == {"retention.ms": "-1"}
    assert "known keeps retention.ms=86400000, though the source has -1" in warnings
