"""Every route to a locked record is tried with a real client. test_locks.c moves the clock."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest
from botocore.exceptions import ClientError
from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import ConfigResource
from pyiceberg.exceptions import ForbiddenError

import iceberg_tools as iceberg
from backup_tools import back_up, restore
from cluster import Cluster
from harness import Server, problem_of, wait_until
from kafka_tools import change, only, refusal
from records import replay
from sql_tools import objects_of, results
from table_tools import convert, fill, load, send

EVENTS = [{"id": number, "kind": "ab"[number % 2], "price": number / 4} for number in range(30)]
POLICY_VIOLATION = "POLICY_VIOLATION"


class Refused(Exception):
    pass


class Locked:
    """The topic `events` with its table, and the table `plain`, which no topic fills. Each has
    files of ten rows, and the topic's last ten records are not converted."""

    def __init__(self, server):
        self.server, self.s3, self.kafka = server, server.s3(), server.admin_client()
        settings = {"table.sync.on.read": "off", "table.freshness.records": "10"}
        fill(server, "events", settings=settings)
        for first in (0, 10):
            send(server, "events", EVENTS[first : first + 10])
            wait_until(lambda: server.describe("events")["lag"] == 0, "conversion")
        server.cli("topic", "alter", "events", "--unset", "table.freshness.records")
        send(server, "events", EVENTS[20:])
        iceberg.create(server, "plain", range(10), range(10, 20))
        self.records = replay(server, "events")
        assert len(self.records) == 30

    def table(self, name):
        return load(self.server, name)

    def cli(self, *words):
        result = self.server.cli(*words, check=False)
        if result.returncode != 0:
            raise Refused(problem_of(result))

    def http(self, method, path, body=None):
        reply = self.server.http(method, path, json=body)
        if reply.status_code == 403:
            raise Refused(reply.json()["error"]["message"])
        assert reply.ok, reply.text

    def commit(self, name, *updates):
        self.http("POST", f"/v1/namespaces/default/tables/{name}", {"updates": updates})

    def object(self, location):
        return {"Bucket": "warehouse", "Key": location.removeprefix("s3://warehouse/")}

    def assert_whole(self):
        assert replay(self.server, "events") == self.records
        for name in ("events", "plain"):
            assert iceberg.ids(self.table(name)) == list(range(20))
            assert iceberg.sql_ids(self.server, name) == list(range(20))


def sql(statement):
    return lambda lake, name: lake.cli("sql", statement.format(name))


def add_deletes(make):
    def route(lake, name):
        table = lake.table(name)
        task = table.scan().plan_files()[0]
        file = make(lake.server, table, task.file.file_path, list(task.file.partition))
        lake.commit(name, *iceberg.snapshot_adding(table, [file]))

    return route


def roll_back(lake, name):
    lake.commit(name, iceberg.set_ref("main", lake.table(name).snapshots()[0].snapshot_id))


def replace_unverified(lake, name):
    plan = iceberg.plan(lake.server, name, ids=True)
    twin = lake.object(plan["files"][0]["path"])
    copy = twin | {"Key": twin["Key"] + ".copy"}
    lake.s3.copy_object(**copy, CopySource=twin)
    added = {"path": f"s3://warehouse/{copy['Key']}", "partition": plan["files"][0]["partition"]}
    body = {"operation": "replace", "base-version": plan["version"], "add": [added]}
    body["remove"] = [plan["files"][1]["id"]]
    lake.http("POST", f"/admin/v1/tables/default/{name}/commit", body)


def publish_branch(lake, name):
    """A branch may lose rows, but main cannot follow it."""
    table = lake.table(name)
    task = table.scan().plan_files()[0]
    file = iceberg.position_deletes(
        lake.server, table, task.file.file_path, [0], list(task.file.partition)
    )
    add, move_main = iceberg.snapshot_adding(table, [file])
    reply = iceberg.commit(lake.server, name, [add, move_main | {"ref-name": "draft"}])
    assert reply.status_code == 200, reply.text
    lake.commit(name, move_main)


def evolve(change_schema):
    def route(lake, name):
        with lake.table(name).update_schema() as update:
            change_schema(update)

    return route


def register_over(lake, name):
    older = lake.table(name).metadata.metadata_log[0].metadata_file
    body = {"name": name, "metadata-location": older, "overwrite": True}
    lake.http("POST", "/v1/namespaces/default/register", body)


def update(action, **members):
    return lambda lake, name: lake.commit(name, {"action": action} | members)


def erase_call(action, body):
    return lambda lake, name: lake.http(
        "POST", f"/admin/v1/tables/default/{name}/erase/{action}", body
    )


TABLE_ROUTES = {
    "DELETE": sql("DELETE FROM {} WHERE id = 3"),
    "DELETE of whole files": sql("DELETE FROM {} WHERE id < 10"),
    "UPDATE": sql("UPDATE {} SET kind = 'x' WHERE id = 3"),
    "MERGE": sql("MERGE INTO {} t USING (SELECT 3 id) s ON t.id = s.id WHEN MATCHED THEN DELETE"),
    "TRUNCATE": sql("TRUNCATE TABLE {}"),
    "DROP": sql("DROP TABLE {}"),
    "DROP PURGE": sql("DROP TABLE {} PURGE"),
    "DROP COLUMN": sql("ALTER TABLE {} DROP COLUMN kind"),
    "RENAME COLUMN": sql("ALTER TABLE {} RENAME COLUMN kind TO other"),
    "erase": lambda lake, name: lake.cli("erase", name, "--where", "id = 3"),
    "erase's rows": erase_call("rows", {"files": [{"path": "x", "rows": [0, 1]}]}),
    "erase's purge": erase_call("purge", {}),
    "PyIceberg's delete": lambda lake, name: lake.table(name).delete("id < 10"),
    "PyIceberg's drop": lambda lake, name: lake.server.catalog().drop_table(f"default.{name}"),
    "PyIceberg's purge": lambda lake, name: lake.server.catalog().purge_table(f"default.{name}"),
    "PyIceberg's delete_column": evolve(lambda schema: schema.delete_column("kind")),
    "position deletes": add_deletes(
        lambda server, table, path, part: iceberg.position_deletes(server, table, path, [0], part)
    ),
    "equality deletes": add_deletes(
        lambda server, table, _, part: iceberg.equality_deletes(server, table, [0], part)
    ),
    "rollback": roll_back,
    "removing main": update("remove-snapshot-ref", **{"ref-name": "main"}),
    "publishing a branch": publish_branch,
    "an unverified replace": replace_unverified,
    "another location": update("set-location", location="s3://warehouse/elsewhere"),
    "table.retention.ms": update("set-properties", updates={"table.retention.ms": "0"}),
    "registering over it": register_over,
}
PLAIN_ROUTES = {
    "CREATE OR REPLACE": sql("CREATE OR REPLACE TABLE {} AS SELECT 1 AS id"),
    "PyIceberg's overwrite": lambda lake, name: lake.table(name).overwrite(iceberg.plain_rows([1])),
}


def configure(settings):
    return lambda lake, name: only(change(lake.kafka, name, settings))


def replace_configs(lake, name):
    only(lake.kafka.alter_configs([ConfigResource("topic", name, set_config={})]))


def import_past_the_end(lake, name):
    lake.http("POST", f"/admin/v1/topics/{name}/partitions/0/import?from=30&start=40&end=40")


TOPIC_ROUTES = {
    "retention.ms": configure({"retention.ms": "0"}),
    "retention.bytes": configure({"retention.bytes": "0"}),
    "table.retention.ms as a setting": configure({"table.retention.ms": "0"}),
    "compact": configure({"cleanup.policy": "compact"}),
    "upsert": configure({"table.mode": "upsert"}),
    "debezium": configure({"table.mode": "debezium"}),
    "table.enable": configure({"table.enable": "false"}),
    "resetting all settings": replace_configs,
    "topic alter": lambda lake, name: lake.cli("topic", "alter", name, "--set", "retention.ms=1"),
    "DeleteTopics": lambda lake, name: only(lake.kafka.delete_topics([name])),
    "topic delete": lambda lake, name: lake.cli("topic", "delete", name, "--drop-table"),
    "import": import_past_the_end,
    "retype": lambda lake, name: lake.cli("table", "retype", name, "id", "string"),
    "erase's records": erase_call("records", {"topic": "events", "offsets": [25, 26]}),
}


def complete_upload(lake, target):
    upload = target | {"UploadId": lake.s3.create_multipart_upload(**target)["UploadId"]}
    part = {"PartNumber": 1, "ETag": lake.s3.upload_part(**upload, PartNumber=1, Body=b"x")["ETag"]}
    lake.s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": [part]})


def delete_many(lake, target):
    listed = {"Objects": [{"Key": target["Key"]}]}
    for error in lake.s3.delete_objects(Bucket="warehouse", Delete=listed).get("Errors", []):
        raise Refused(error["Message"])


def copy_onto(lake, target):
    other = {"Bucket": "warehouse", "Key": "other"}
    lake.s3.put_object(**other, Body=b"x")
    lake.s3.copy_object(**target, CopySource=other)


S3_ROUTES = {
    "DeleteObject": lambda lake, target: lake.s3.delete_object(**target),
    "DeleteObjects": delete_many,
    "PutObject": lambda lake, target: lake.s3.put_object(**target, Body=b"x"),
    "CopyObject": copy_onto,
    "CompleteMultipartUpload": complete_upload,
}


def files_of(table):
    """One of each kind, and some that only its history has."""
    head = table.current_snapshot()
    return [
        iceberg.data_paths(table)[0],
        head.manifests(table.io)[0].manifest_path,
        head.manifest_list,
        table.snapshots()[0].manifest_list,
        table.metadata_location,
        table.metadata.metadata_log[0].metadata_file,
    ]


def attempts(lake):
    for name, routes in (("events", TOPIC_ROUTES), ("plain", PLAIN_ROUTES)):
        for what, route in (TABLE_ROUTES | routes).items():
            yield f"{what} on {name}", route, name
        for location in files_of(lake.table(name)):
            for what, route in S3_ROUTES.items():
                yield f"{what} on {location}", route, lake.object(location)


def assert_refuses(lake, what, route, target):
    with pytest.raises((Refused, ForbiddenError, ClientError, KafkaException)) as raised:
        route(lake, target)
        pytest.fail(f"{what} was allowed")
    if what != "DeleteTopics on events":  # the version that librdkafka speaks has no message
        assert "is locked (" in str(raised.value), what
    if raised.type is KafkaException:
        assert raised.value.args[0].name() == POLICY_VIOLATION


def delete_records(server, topic, offset):
    kafka = server.admin_client()
    try:
        return only(kafka.delete_records([TopicPartition(topic, 0, offset)])).low_watermark
    except KafkaException as error:
        return error.args[0].name()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    settings = {"brain.enable": "false", "topic.defaults.retention.ms": "1000000"}
    server = Server(tmp_path_factory.mktemp("locks"), settings).start()
    yield server
    server.stop()


def lock(server, *words):
    (reply,) = objects_of(server, words[0], "lock", *words[1:])
    return reply["lock"]


def in_days(days):
    return (datetime.now(UTC) + timedelta(days)).strftime("%Y-%m-%dT%H:%M:%SZ")


@pytest.mark.filterwarnings("ignore:alter_configs has been deprecated")
def test_every_route_is_refused_until_the_hold_is_released(server):
    lake = Locked(server)
    for name in ("events", "plain"):
        lake.commit(name, {"action": "set-properties", "updates": {"comment": "an older file"}})
    assert lock(server, "topic", "events", "--hold", "on") == {"hold": True}
    assert lock(server, "table", "plain", "--hold", "on") == {"hold": True}
    assert objects_of(server, "table", "describe", "events")[0]["lock"] == {"hold": True}
    assert server.describe("events")["lag"] == 10

    for what, route, target in attempts(lake):
        assert_refuses(lake, what, route, target)
    for offset in (1, 25, -1):
        assert delete_records(server, "events", offset) == POLICY_VIOLATION

    # These have reasons of their own, or do no harm.
    assert "not empty" in problem_of(server.cli("sql", "DROP NAMESPACE default", check=False))
    for settings in ({"table.name": "other"}, {"lock": "none"}):
        assert refusal(change(lake.kafka, "events", settings)).code() == KafkaError.INVALID_CONFIG
    image = "00000000-0000-0000-0000-000000000000"
    assert "not empty" in server.http("PUT", f"/admin/v1/restore/{image}").text
    for name in ("events", "plain"):
        lake.commit(name, {"action": "remove-properties", "removals": ["lock", "hold"]})
        twin = server.catalog().register_table("default.twin", lake.table(name).metadata_location)
        twin.delete("id < 10")
        assert server.cli("erase", "twin", "--where", "id = 13", check=False).returncode == 1
        server.catalog().purge_table("default.twin")
    lake.assert_whole()

    assert lock(server, "table", "events", "--hold", "off") is None
    assert lock(server, "table", "plain", "--hold", "off") is None
    assert delete_records(server, "events", 5) == 5
    server.cli("erase", "events", "--where", "id = 13", check=False)
    assert (0, 13) not in replay(server, "events")
    server.sql("DELETE FROM plain WHERE id > 0")
    assert iceberg.ids(lake.table("plain")) == [0]
    server.catalog().purge_table("default.plain")
    server.cli("topic", "delete", "events", "--drop-table")


def test_appends_and_upkeep_go_on(server):
    """Every clean-up is as eager as it can be, and was set so before the lock."""
    eager = {"table.snapshot.retention.ms": "0", "table.retention.ms": "0", "retention.ms": "0"}
    server.create_topic("live", settings=eager | {"table.buffer.ms": "0"})
    until = in_days(30)
    assert lock(server, "topic", "live", "--until", until) == {"until": until}
    send(server, "live", EVENTS[:10])
    server.cli("topic", "alter", "live", "--table")
    for values in (EVENTS[10:20], [event | {"new": 1, "id": 0.5} for event in EVENTS[20:]]):
        convert(server, "live")
        send(server, "live", values)
    results(
        server,
        "ALTER TABLE live SET TBLPROPERTIES ('table.orphan.retention.ms' = '3600000')",
        "ALTER TABLE live ADD COLUMN note string",
    )
    records = replay(server, "live")
    assert objects_of(server, "table", "optimize", "live")[0]["files_removed"] == 3
    table = load(server, "live")
    iceberg.await_snapshots(server, table, 1)
    server.await_only_parquet("live")
    assert replay(server, "live") == records and len(records) == 30
    assert server.sql("SELECT count(*) n, count(id__double) halves FROM live") == [
        {"n": 30, "halves": 10}
    ]
    assert objects_of(server, "table", "describe", "live")[0]["lock"] == {"until": until}

    merging = {"commit.manifest-merge.enabled": "true", "commit.manifest.min-count-to-merge": "2"}
    plain = iceberg.create(server, "grows", [0], **merging)
    lock(server, "table", "grows", "--keep", "7y")
    plain.append(iceberg.plain_rows([1]))
    server.sql("INSERT INTO grows VALUES (2, 'a')")
    server.cli("table", "optimize", "grows")
    plain.refresh().append(iceberg.plain_rows([3]))
    server.sql("ALTER TABLE grows RENAME TO grown")
    assert iceberg.sql_ids(server, "grown") == [0, 1, 2, 3]
    assert "each record for 7y" in problem_of(server.cli("sql", "DROP TABLE grown", check=False))


def test_a_table_in_the_folder_of_an_erasure_keeps_its_files(server):
    outer = iceberg.create(server, "outer_table", [1])
    location = f"{outer.location()}/erasing"
    inner = server.catalog().create_table("default.inner_table", iceberg.PLAIN, location)
    inner.append(iceberg.plain_rows([2]))
    lock(server, "table", "inner_table", "--hold", "on")
    server.cli("erase", "outer_table", "--where", "id = 1", "--dry-run")
    server.sql("DROP TABLE outer_table PURGE")
    assert iceberg.ids(inner) == [2]


def test_everything_works_again_after_expiry(server):
    fill(server, "brief", EVENTS)
    until_ms = int(time.time() * 1000) + 1500
    server.admin("POST", "topics/brief/lock", {"until_ms": until_ms})
    wait_until(lambda: server.http("DELETE", "/admin/v1/topics/brief").ok, "the lock to expire")
    assert time.time() * 1000 >= until_ms
    server.sql("DROP TABLE brief PURGE")


def test_terms_only_grow_and_typos_are_caught(server):
    server.create_topic("terms")
    server.create_topic("compacted", settings={"cleanup.policy": "compact"})
    assert lock(server, "topic", "terms", "--until", in_days(2), "--keep", "90d")["keep"] == "90d"
    for words, status, message in [
        (["terms", "--until", in_days(1)], 1, "can only be extended"),
        (["terms", "--keep", "89d"], 1, "can only be extended or ended"),
        (["terms", "--until", "2001-01-01"], 1, "has passed"),
        (["terms", "--until", "2930-01-01", "--confirm"], 1, "100 years at most"),
        (["terms", "--keep", "9" * 18 + "y", "--confirm"], 1, "100 years at most"),
        (["terms", "--keep", "70y"], 1, "give --confirm"),
        (["terms", "--until", in_days(5000)], 1, "give --confirm"),
        (["terms", "--keep", "7"], 2, "needs a period"),
        (["terms", "--keep", "6m"], 2, "needs a period"),
        (["terms", "--hold", "yes"], 2, "on or off"),
        (["terms"], 2, "needs --until"),
        (["compacted", "--hold", "on"], 1, "cleanup.policy=compact"),
        (["none", "--hold", "on"], 1, "no topic"),
    ]:
        assert message in problem_of(server.cli("topic", "lock", *words, check=False), status)
    for body in ({}, {"until": 5}, {"hold": 1}, {"hold": True, "keep": 5}, {"keep_ms": -1}):
        assert server.http("POST", "/admin/v1/topics/terms/lock", json=body).status_code == 400
    assert lock(server, "topic", "terms", "--keep", "70y", "--confirm")["keep"] == "70y"
    assert "70y" in server.cli("topic", "describe", "terms").stdout.decode()
    send(server, "terms", ["one"])
    (until,) = lock(server, "topic", "terms", "--keep", "none").values()
    assert until > in_days(70 * 365)


def test_changes_are_audited_and_survive_a_restore(start_server, tmp_path):
    first = start_server({"auth.enable": "true"})
    fill(first, "kept", EVENTS)
    lock(first, "topic", "kept", "--keep", "7y")
    lock(first, "table", "kept", "--hold", "on")
    lines = map(json.loads, (first.data_dir / "audit.log").read_text().splitlines())
    changes = [line for line in lines if line["event"] == "lock-changed"]
    assert [(line["user"], line["before"], line["after"]) for line in changes] == [
        ("admin", None, {"keep": "7y"}),
        ("admin", {"keep": "7y"}, {"keep": "7y", "hold": True}),
    ]
    back_up(first, tmp_path / "backup")
    second = start_server()
    restore(second, tmp_path / "backup")
    assert second.describe("kept")["lock"] == {"keep": "7y", "hold": True}
    assert "is locked" in problem_of(second.cli("sql", "DROP TABLE kept", check=False))


def test_every_node_of_a_cluster_refuses(services, tmp_path):
    with Cluster(services, tmp_path, relayed=False) as cluster:
        nodes = cluster.add_nodes(2)
        cluster.await_serving()
        fill(cluster, "shared", EVENTS)
        lock(nodes[0], "table", "shared", "--keep", "1d")
        (copy,) = objects_of(nodes[1], "table", "clone", "shared", "copy")
        path = iceberg.data_paths(load(cluster, "shared"))[0]
        for node in nodes:
            assert "is locked" in problem_of(node.cli("sql", "DELETE FROM shared", check=False))
            assert node.http("DELETE", "/admin/v1/topics/shared").status_code == 403
            with pytest.raises(ClientError, match="is locked"):
                node.s3().delete_object(Bucket="warehouse", Key=path.split("/", 3)[3])
        assert delete_records(cluster, "shared", 5) == POLICY_VIOLATION
        assert iceberg.sql_ids(cluster, "copy") == list(range(copy["rows"])) == list(range(30))
        cluster.sql("DROP TABLE copy PURGE")
        assert len(replay(cluster, "shared")) == 30
