"""Work on one table does not look at the others. It is counted in reads of metadata."""

from scrape import Scrape

TABLE = "/v1/namespaces/default/tables/t0"


def reads_of(server, method, path):
    """The least of a few tries, as background rounds read too."""

    def once():
        before = Scrape(server)("metadata_reads_total")
        assert server.http(method, path).ok
        return Scrape(server)("metadata_reads_total") - before

    return min(once() for _ in range(6))


def test_a_table_costs_the_same_among_many(server):
    calls = [("GET", TABLE), ("HEAD", TABLE), ("GET", "/v1/namespaces/default")]
    server.create_table_topic("t0")
    alone = [reads_of(server, *call) for call in calls]
    for number in range(1, 30):
        server.create_table_topic(f"t{number}")
    assert [reads_of(server, *call) for call in calls] == alone


def test_a_table_knows_its_topic_through_changes(server):
    def topic_of(table):
        return server.admin("GET", f"tables/default/{table}").get("topic")

    def alter(topic, settings):
        server.admin("PATCH", f"topics/{topic}", {"settings": settings})

    server.create_table_topic("first", settings={"table.name": "t"})
    assert topic_of("t") == "first"
    alter("first", {"table.enable": "false"})
    assert topic_of("t") is None
    server.create_table_topic("second", settings={"table.name": "t"})
    server.restart()
    assert topic_of("t") == "second"
    server.admin("DELETE", "topics/second")
    alter("first", {"table.enable": "true"})
    assert topic_of("t") == "first"
    server.admin("POST", "tables/default/t/purge", {})
    assert server.admin("GET", "tables")["tables"] == []
    server.cli("produce", "first", input=b"{}\n")
    assert [it["name"] for it in server.admin("GET", "tables")["tables"]] == ["t"]
    assert topic_of("t") == "first"
