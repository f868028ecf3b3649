"""Spark Structured Streaming, with the server as its source and its sink."""

import pytest

from jvm import SPARK_FLAGS, JavaProgram
from peers import in_order, make_messages


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with JavaProgram(
        "StructuredStreaming.java",
        "spark spark-kafka",
        tmp_path_factory.mktemp("spark"),
        "local[2]",
        [*SPARK_FLAGS, "-Xmx1g"],
        {"SPARK_LOCAL_IP": "127.0.0.1"},
    ) as program:
        yield program.ask


@pytest.fixture
def catch_up(spark, broker, topic, tmp_path):
    """Runs the query on a source, and checks that the sink then has just these messages."""
    target = f"{topic}_sink"
    broker.create(target, 2)

    def run(source, expected):
        places = {"from": source.kafka, "topic": topic, "to": broker.kafka, "target": target}
        spark(places | {"checkpoint": str(tmp_path / "checkpoint")})
        copied = [message | {"timestamp": 0} for message in broker.read(target)]
        assert copied == in_order(message | {"timestamp": 0} for message in expected)

    return run


def test_a_query_goes_on_from_its_checkpoint(catch_up, broker, topic):
    messages = make_messages(range(600), 2)
    broker.create(topic, 2)
    broker.produce(topic, messages[:300])
    catch_up(broker, messages[:300])
    broker.produce(topic, messages[300:])
    broker.move_to_parquet(topic)
    catch_up(broker, messages)


def test_a_checkpoint_made_on_kafka_holds_after_an_import(
    catch_up, apache_kafka, server, broker, topic
):
    messages = make_messages(range(600), 2)
    apache_kafka.create(topic, 2)
    apache_kafka.produce(topic, messages[:200])
    catch_up(apache_kafka, messages[:200])
    apache_kafka.produce(topic, messages[200:400])
    apache_kafka.trim(topic, 50)
    server.cli("topic", "import", topic, "--from", apache_kafka.kafka)
    broker.produce(topic, messages[400:])
    catch_up(broker, messages)
