"""No right on one protocol opens the same data through another."""

import pyarrow as pa
import pytest
from confluent_kafka import KafkaError
from pyiceberg.exceptions import ForbiddenError

import wire
from harness import Server, acl_of
from s3_tools import failure, keys_of

DENIED = (403, "AccessDenied")
ROWS = pa.table({"n": [1, 2, 3]})
SCHEMA = {"type": "struct", "fields": [{"id": 1, "name": "n", "type": "long", "required": False}]}


def split(location):
    bucket, key = location.removeprefix("s3://").split("/", 1)
    return {"Bucket": bucket, "Key": key}


def files_of(table):
    return [task.file.file_path for task in table.scan().plan_files()]


def vended(user, config):
    names = ("access-key-id", "secret-access-key", "session-token")
    return user.s3([config[f"s3.{name}"] for name in names])


@pytest.fixture(scope="module")
def admin(tmp_path_factory):
    """Its secret tables are `hr.pay` in the warehouse, and `hr.files` in the bucket `open`."""
    server = Server(tmp_path_factory.mktemp("data"), {"auth.enable": "true"}).start()
    server.s3().create_bucket(Bucket="open")
    catalog = server.catalog()
    catalog.create_namespace("hr")
    catalog.create_table("hr.pay", ROWS.schema).append(ROWS)
    catalog.create_table("hr.files", ROWS.schema, "s3://open/hr/files").append(ROWS)
    yield server
    server.stop()


@pytest.fixture
def user(admin, request):
    """It may do everything to objects, to topics, and in the namespace that has its name."""
    name = request.node.name[5:45].replace("[", "_").strip("]")
    user = admin.add_user(name, "all object *", "all topic *", f"all table {name}.*")
    user.space = name
    user.catalog().create_namespace(name)
    return user


@pytest.fixture(params=["pay", "files"])
def secret(admin, request):
    return admin.catalog().load_table(f"hr.{request.param}")


def test_s3_rights_do_not_reach_tables(user, secret):
    s3, (file,) = user.s3(), files_of(secret)
    mine = {"Bucket": "open", "Key": "mine"}
    s3.put_object(**mine, Body=b"mine")
    part = {"PartNumber": 1, "UploadId": s3.create_multipart_upload(**mine)["UploadId"]}
    for path in (file, secret.metadata_location):
        assert failure(s3.get_object, **split(path)) == DENIED
        assert failure(s3.copy_object, **mine, CopySource=split(path)) == DENIED
        assert failure(s3.upload_part_copy, **mine, **part, CopySource=split(path)) == DENIED
        assert failure(s3.delete_object, **split(path)) == DENIED
    assert failure(s3.put_object, **split(f"{secret.location()}/data/planted")) == DENIED
    assert failure(s3.list_objects_v2, Bucket="warehouse") == DENIED
    listed = keys_of(s3.list_objects_v2(Bucket="open"))
    assert "mine" in listed and not any(key.startswith("hr/") for key in listed)


def test_locations(user, secret):
    catalog, path = user.catalog(), f"/v1/namespaces/{user.space}/tables"
    own = catalog.create_table(f"{user.space}.t", ROWS.schema)
    place = secret.location()
    for location in (place, f"{place}/data", place.rsplit("/", 1)[0], "s3://warehouse/later"):
        for staged in (False, True):
            body = {"name": "new", "schema": SCHEMA, "location": location, "stage-create": staged}
            assert user.http("POST", path, json=body).status_code == 403, location
        updates = [{"action": "set-location", "location": location}]
        assert user.http("POST", f"{path}/t", json={"updates": updates}).status_code == 403
    elsewhere = catalog.create_table(f"{user.space}.u", ROWS.schema, f"s3://open/{user.space}")
    for table in (own, elsewhere):
        table.append(ROWS)
        assert table.scan().to_arrow() == ROWS


def test_choosing_where_rows_land_takes_the_rights_to_them(admin, user):
    path, place = f"/v1/namespaces/{user.space}/tables", f"s3://open/{user.space}"
    tuner = admin.add_user("mover", "all object *", f"alter table {user.space}.*")
    admin.admin("POST", "acls", {"add": [acl_of("mover", f"create table {user.space}.*")]})

    def alter(action, **fields):
        return f"{path}/t", {"updates": [{"action": action} | fields]}

    def create(name, **fields):
        return path, {"name": name, "schema": SCHEMA} | fields

    def status(who, request):
        return who.http("POST", request[0], json=request[1]).status_code

    assert status(tuner, create("t")) == 200
    for request in [
        alter("set-location", location=f"{place}/t"),
        alter("set-properties", updates={"write.data.path": f"{place}/data"}),
        alter("set-properties", updates={"write.metadata.path": f"{place}/metadata"}),
        alter("remove-properties", removals=["write.data.path"]),
        create("u", location=f"{place}/u"),
        create("v", location=f"{place}/v", **{"stage-create": True}),
        create("v", location=f"{place}/v"),  # which is claimed by now
        create("w", properties={"write.data.path": f"{place}/data"}),
    ]:
        assert (status(tuner, request), status(user, request)) == (403, 200), request
    assert status(tuner, alter("set-properties", updates={"a": "b"})) == 200


def adding(snapshot_id, parent_id, manifest_list):
    snapshot = {"snapshot-id": snapshot_id, "parent-snapshot-id": parent_id, "timestamp-ms": 1}
    snapshot |= {"sequence-number": 10 + snapshot_id, "manifest-list": manifest_list}
    return {"action": "add-snapshot", "snapshot": snapshot}


def test_every_snapshot_of_a_commit_is_checked(admin, user, secret):
    path = user.catalog().create_table(f"{user.space}.t", ROWS.schema).location() + "/list.avro"
    admin.s3().copy_object(**split(path), CopySource=split(secret.current_snapshot().manifest_list))
    removal = {"action": "remove-snapshots", "snapshot-ids": [1]}
    for updates, status in [
        ([adding(1, 1, path)], 403),
        ([adding(1, 2, path), adding(2, 1, path)], 403),
        ([adding(1, None, path), adding(2, 1, path), removal], 403),
        ([adding(1, None, path), removal, adding(1, None, path)], 400),
    ]:
        reply = user.http(
            "POST", f"/v1/namespaces/{user.space}/tables/t", json={"updates": updates}
        )
        assert reply.status_code == status, updates


def test_a_checked_file_cannot_be_swapped(user):
    table, s3 = user.catalog().create_table(f"{user.space}.t", ROWS.schema), user.s3()
    table.append(ROWS)
    table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "b").commit()
    table.append(ROWS, branch="b")
    snapshot = table.snapshot_by_name("b")
    manifest = snapshot.manifests(table.io)[0]
    (entry,) = manifest.fetch_manifest_entry(table.io)
    for path in (entry.data_file.file_path, manifest.manifest_path, snapshot.manifest_list):
        s3.delete_object(**split(path))
        assert failure(s3.put_object, **split(path), Body=b"other") == DENIED
        source = split(table.metadata_location)
        assert failure(s3.copy_object, **split(path), CopySource=source) == DENIED


def test_others_files_in_commits(admin, user, secret):
    catalog, (file,) = user.catalog(), files_of(secret)
    table = catalog.create_table(f"{user.space}.t", ROWS.schema)
    with pytest.raises(ForbiddenError):
        catalog.register_table(f"{user.space}.copy", secret.metadata_location)
    view = {"name": "v", "metadata-location": secret.metadata_location}
    assert (
        user.http("POST", f"/v1/namespaces/{user.space}/register-view", json=view).status_code
        == 403
    )
    commit = f"/admin/v1/tables/{user.space}/t/commit"
    assert user.http("POST", commit, json={"add": [{"path": file}]}).status_code == 403

    # A metadata file of its own, that names the other's manifest list.
    stolen = secret.metadata.model_copy(update={"location": table.location()})
    path = f"{table.location()}/metadata/stolen.metadata.json"
    user.s3().put_object(**split(path), Body=stolen.model_dump_json())
    with pytest.raises(ForbiddenError, match="take in .*snap-"):
        catalog.register_table(f"{user.space}.copy", path)
    # A manifest list of its own, that names the other's manifest.
    snapshot = secret.current_snapshot()
    path = f"{table.location()}/metadata/stolen.avro"
    admin.s3().copy_object(**split(path), CopySource=split(snapshot.manifest_list))
    added = {"snapshot-id": 1, "sequence-number": 1, "timestamp-ms": 1, "manifest-list": path}
    body = {"updates": [{"action": "add-snapshot", "snapshot": added}]}
    reply = user.http("POST", f"/v1/namespaces/{user.space}/tables/t", json=body)
    assert reply.status_code == 403 and "-m0.avro" in reply.text
    # A manifest of its own, that names the other's data file.
    (task,) = secret.scan().plan_files()
    table.transaction().set_properties({"commit.check-files": "false"}).commit_transaction()
    change = table.transaction()
    change.update_snapshot().fast_append().append_data_file(task.file).commit()
    with pytest.raises(ForbiddenError, match="take in .*parquet"):
        change.commit_transaction()
    assert failure(user.s3().get_object, **split(file)) == DENIED


def test_a_file_from_elsewhere_is_read_through_its_table(admin, user):
    table = user.catalog().create_table(f"{user.space}.t", ROWS.schema)
    loose = {"Bucket": "open", "Key": "loose.parquet"}
    (file,) = files_of(admin.catalog().load_table("hr.pay"))
    admin.s3().copy_object(**loose, CopySource=split(file))
    user.admin(
        "POST", f"tables/{user.space}/t/commit", {"add": [{"path": "s3://open/loose.parquet"}]}
    )
    reader = admin.add_user("reader", f"read table {user.space}.t")
    assert reader.catalog().load_table(table.name()).scan().to_arrow() == ROWS
    assert reader.sql(f'select count(*) n, sum(n) s from "{user.space}".t') == [{"n": 3, "s": 6}]
    assert failure(reader.s3().delete_object, **loose) == DENIED


def test_vended_credentials(admin, user):
    catalog, path = user.catalog(), f"/v1/namespaces/{user.space}/tables"
    table, other = (catalog.create_table(f"{user.space}.{name}", ROWS.schema) for name in "tu")
    table.append(ROWS)
    (file,) = files_of(table)
    refresh = table.config["client.refresh-credentials-endpoint"]
    (fresh,) = user.http("GET", refresh).json()["storage-credentials"]
    for s3 in (vended(user, table.config), vended(user, fresh["config"])):
        assert s3.get_object(**split(file))["Body"].read(4) == b"PAR1"
        assert failure(s3.get_object, **split(other.metadata_location)) == DENIED
        assert failure(s3.put_object, **split(f"{table.location()}x/planted")) == DENIED
        assert failure(s3.put_object, Bucket="open", Key="mine") == DENIED
        assert failure(s3.list_objects_v2, Bucket="open") == DENIED
    # Nor do an administrator's reach further.
    of_admin = vended(admin, admin.http("GET", f"{path}/t").json()["config"])
    assert failure(of_admin.get_object, **split(other.metadata_location)) == DENIED

    # They have the user's rights as those are now.
    for right, refused in (("read", s3.get_object), ("write", s3.delete_object)):
        admin.admin("POST", "acls", {"add": [acl_of(user.space, f"deny {right} table *")]})
        assert failure(refused, **split(file)) == DENIED


def test_a_writer_appends_and_cannot_read(admin, user):
    name = user.catalog().create_table(f"{user.space}.t", ROWS.schema).name()
    writer = admin.add_user("writer", f"write table {user.space}.t")
    table = writer.catalog().load_table(name)
    table.append(ROWS)
    table.append(ROWS)
    writer.sql(f'insert into "{user.space}".t values (4)')
    with pytest.raises(OSError, match="ACCESS_DENIED"):
        table.scan().to_arrow()
    assert user.catalog().load_table(name).scan().count() == 7


def test_staged_tables(admin, user):
    catalog = user.catalog()
    with catalog.create_table_transaction(f"{user.space}.t", ROWS.schema) as creation:
        creation.append(ROWS)
        path = f"/v1/namespaces/{user.space}/tables/t/credentials"
        (fresh,) = user.http("GET", path).json()["storage-credentials"]
        folder = split(creation.table_metadata.location + "/")
        listing = {"Bucket": "warehouse", "Prefix": folder["Key"]}
        assert keys_of(vended(user, fresh["config"]).list_objects_v2(**listing))
        outsider = admin.add_user("outsider", "all object *")
        assert failure(outsider.s3().list_objects_v2, **listing) == DENIED
    user.sql(f'create table "{user.space}".u as select * from "{user.space}".t')
    assert catalog.load_table(f"{user.space}.u").scan().to_arrow() == ROWS


def test_renames_and_drops(admin, user):
    theirs = admin.catalog().create_table("hr.moved", ROWS.schema)
    theirs.append(ROWS)
    (file,) = files_of(theirs)
    rights = [acl_of(user.space, f"{right} table hr.moved") for right in ("delete", "create")]
    admin.admin("POST", "acls", {"add": [*rights, acl_of(user.space, "all table hr.mine")]})
    with pytest.raises(ForbiddenError):
        user.catalog().rename_table("hr.moved", f"{user.space}.t")
    user.catalog().drop_table("hr.moved")
    undrop = user.http("POST", "/admin/v1/tables/hr/moved/undrop", json={"as": "mine"})
    assert undrop.status_code == 403
    assert failure(user.s3().get_object, **split(file)) == DENIED

    # The folder of a table that has gone to another name is not for a new table of the old one.
    admin.admin("POST", "tables/hr/moved/undrop", {"as": "kept"})
    updates = [
        {"action": "assign-uuid", "uuid": str(theirs.metadata.table_uuid)},
        {"action": "add-schema", "schema": SCHEMA},
        {"action": "set-current-schema", "schema-id": -1},
    ]
    body = {"requirements": [{"type": "assert-create"}], "updates": updates}
    reply = user.http("POST", "/v1/namespaces/hr/tables/moved", json=body)
    assert reply.status_code == 403 and "place a table" in reply.text


def test_listings_show_only_what_is_allowed(admin):
    ann = admin.add_user("lister", "read table hr.pay")
    assert ann.catalog().list_namespaces() == [("hr",)]
    page = ann.http("GET", "/v1/namespaces/hr/tables?pageSize=1").json()
    assert ([it["name"] for it in page["identifiers"]], page["next-page-token"]) == (["pay"], None)
    assert [it["name"] for it in ann.admin("GET", "tables")["tables"]] == ["pay"]
    assert [it["Name"] for it in ann.s3().list_buckets()["Buckets"]] == ["warehouse"]
    assert "problems" not in ann.admin("GET", "status")
    # A dot within a name is not the dot between names.
    admin.catalog().create_namespace("dots")
    admin.catalog().create_table(("dots", "a.b"), ROWS.schema)
    dotted = admin.add_user("dotted", "read table dots.a.*")
    assert dotted.http("GET", "/v1/namespaces/dots/tables/a.b").status_code == 403


def test_topics_and_tables(admin, user, connect):
    def alter(who, topic, settings):
        configs = [{"name": name, "value": value} for name, value in settings.items()]
        resources = [{"type": 2, "name": topic, "configs": configs}]
        answer = connect(who).call("incremental_alter_configs", 1, resources=resources)
        by_http = who.http("PATCH", f"/admin/v1/topics/{topic}", json={"settings": settings})
        return answer.resources[0].error, by_http.status_code

    refused = (KafkaError.TOPIC_AUTHORIZATION_FAILED, 403)
    into_theirs = {"table.enable": "true", "table.name": "hr.pay"}
    configs = [{"name": name, "value": value} for name, value in into_theirs.items()]
    topic = {"name": "mine", "partitions": 1, "replication_factor": 1, "configs": configs}
    assert connect(user).call("create_topics", 7, topics=[topic]).topics[0].error == refused[0]
    for settings in ({"table.name": "hr.pay"}, into_theirs | {"table.enable": "false"}):
        body = {"name": "mine", "settings": settings}
        assert user.http("POST", "/admin/v1/topics", json=body).status_code == 403
    user.create_topic("mine")
    assert alter(user, "mine", into_theirs) == refused
    assert alter(user, "mine", {"table.name": "hr.pay"}) == refused
    assert alter(user, "mine", {"table.enable": "true", "table.name": f"{user.space}.t"}) == (
        0,
        200,
    )

    # Whoever may configure a topic, but not read it, cannot read it as a table.
    admin.create_topic("private")
    tuner = admin.add_user("tuner", "alter-configs topic private", "all table tuner.*")
    assert alter(tuner, "private", {"table.enable": "true", "table.name": "tuner.t"}) == refused
    assert alter(tuner, "private", {"segment.ms": "7"}) == (0, 200)

    # Rights on a topic are not rights on its table, nor the reverse.
    admin.create_table_topic("events", settings={"table.name": "hr.events"})
    assert connect(user).produce("events", wire.batch([b'{"n": 1}'])).error == 0
    assert alter(user, "events", {"table.retention.ms": "1"}) == refused
    assert user.http("GET", "/v1/namespaces/hr/tables/events").status_code == 403
    analyst = admin.add_user("analyst", "read table hr.events")
    assert analyst.sql("select n from hr.events") == [{"n": 1}]
    assert connect(analyst).fetch("events", 0)[0].error == refused[0]
    assert "table_rows" not in user.describe("events")


def test_a_default_table_takes_rights_too(start_server, connect):
    admin = start_server({"auth.enable": "true", "topic.defaults.table.enable": "true"})
    client = connect(admin.add_user("ann", "all topic *", "all table default.ann_*"))
    asked = [{"name": name} for name in ("pay", "ann-logs", "_internal")]
    assert [it.error for it in client.call("metadata", 1, topics=asked).topics] == [29, 0, 0]
