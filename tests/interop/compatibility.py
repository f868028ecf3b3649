"""Prints docs/compatibility.md from the tables that the tests run on."""

from differences import BEHAVIOURS, FIELDS
from matrix import CLIENTS, CODECS

PAGE = """\
# Compatibility with Kafka

`make compatibility` writes this page from the tables that `make interop` tests. The \
[reference](reference.md#kafka-calls) lists each call and its versions, from the table that the \
server itself runs on.

## Clients

Each of these produces, consumes in a group from the log and from Parquet, runs transactions that \
commit and abort along with a group's offsets, and makes the admin calls for topics, settings, \
partitions, records and groups.

| Client | Version | Codecs |
|---|---|---|
{clients}

## Applications

| Application | What is tested |
|---|---|
{applications}

## Differences

A differential test sends the same seeded requests, mistakes among them, to Apache Kafka 4.3 and \
to StreamLake, at versions that both offer. It covers writes, reads, idempotence, topics and their \
settings, groups and transactions. The answers must agree in all but these fields. Of a request \
with several mistakes, the two may name different ones.

| Fields | Why they differ |
|---|---|
{fields}

These differences are on purpose. Those with a mark are tested on both brokers.

| Subject | StreamLake | Tested |
|---|---|---|
{behaviours}
"""

# Each with the start of its tests' names.
APPLICATIONS = {
    "kcat 1.7": ("test_kcat", "producing, groups, metadata, offsets by time, and transactions"),
    "Kafka Streams 4.3": (
        "test_streams",
        "`exactly_once_v2`, through a thread's death, a killed broker and a loss of local state",
    ),
    "Kafka Connect 4.3": (
        "test_connect",
        "a distributed worker with an exactly-once source and a sink, restarted with the broker",
    ),
    "Spark Structured Streaming 4.1": (
        "test_a_query",
        "source and sink, and a checkpoint that was made on Kafka",
    ),
    "rsyslog 8": ("test_rsyslog", "`omkafka` into a table, through a killed broker"),
    "`kafka-topics`": ("test_topic_tool", "create, list, describe, alter and delete"),
    "`kafka-configs`": ("test_config_tool", "alter and describe, for topics and the broker"),
    "`kafka-consumer-groups`": ("test_group_tool", "list, describe, reset offsets and delete"),
    "`kafka-get-offsets`, `kafka-delete-records`": ("test_offset_tools", "by time and by offset"),
}


def rows(table):
    return "\n".join(f"| {' | '.join(row)} |" for row in table)


def page():
    return PAGE.format(
        clients=rows(
            (c.name, c.version, "all" if c.codecs == CODECS else ", ".join(c.codecs))
            for c in CLIENTS
        ),
        applications=rows((name, what) for name, (_, what) in APPLICATIONS.items()),
        fields=rows((", ".join(f"`{n}`" for n in names), why) for why, names in FIELDS.items()),
        behaviours=rows((b.subject, b.text, "✓" if b.probe else "") for b in BEHAVIOURS),
    )


if __name__ == "__main__":
    print(page(), end="")
