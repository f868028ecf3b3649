"""What the REST catalog takes from writers, and what it refuses."""

import copy
import json
from concurrent.futures import ThreadPoolExecutor

import pyarrow
import pytest
from botocore.exceptions import ClientError
from pyiceberg import exceptions
from pyiceberg.manifest import write_manifest_list
from pyiceberg.types import DoubleType, IntegerType, LongType, StringType

import every_type
from iceberg_tools import (
    PLAIN,
    add_files,
    at_head,
    await_snapshots,
    commit,
    create,
    data_paths,
    equality_deletes,
    ids,
    objects,
    outcome,
    plain_rows,
    plan,
    position_deletes,
    put,
    rest,
    set_ref,
    snapshot_adding,
    sql_ids,
    write_file,
)

BAD_REQUEST = (400, "BadRequestException")
CONFLICT = (409, "CommitFailedException")
SCHEMA = {"type": "struct", "fields": [{"id": 7, "name": "a", "required": False, "type": "int"}]}


def set_properties(**properties):
    return {"action": "set-properties", "updates": properties}


def test_pyiceberg_and_sql_read_each_other_for_every_type(server):
    table = server.catalog().create_table("default.t", every_type.SCHEMA)
    table.append(every_type.arrow_rows(0))
    server.sql(f"INSERT INTO t {every_type.sql_rows(3)}")
    assert table.refresh().scan().to_arrow().sort_by("id").to_pylist() == every_type.expected_rows(
        2
    )
    every_type.assert_sql_reads(server, "t", 2)


def test_namespaces_nest_and_listings_come_in_pages(server):
    catalog = server.catalog()
    catalog.create_namespace(("a b", "c/d", "é+"), {"owner": "x", "old": "y"})
    assert catalog.list_namespaces() == [("a b",), ("default",)]
    assert catalog.list_namespaces(("a b", "c/d")) == [("a b", "c/d", "é+")]
    changed = catalog.update_namespace_properties(("a b", "c/d", "é+"), {"old", "no"}, {"k": "v"})
    assert (changed.removed, changed.missing, changed.updated) == (["old"], ["no"], ["k"])
    assert catalog.load_namespace_properties(("a b", "c/d", "é+")) == {"owner": "x", "k": "v"}
    with pytest.raises(exceptions.NamespaceNotEmptyError):
        catalog.drop_namespace(("a b",))
    both = {"removals": ["k"], "updates": {"k": "v"}}
    assert rest(server, "POST", "namespaces/default/properties", both).status_code == 422
    names = ["t", "t 1", "t.2", "t/3", "t😀"]
    for name in names:
        catalog.create_table(("a b", name), PLAIN).append(plain_rows([1]))
    found, token = [], ""
    while token is not None:
        page = rest(server, "GET", f"namespaces/a+b/tables?pageSize=2&pageToken={token}").json()
        found.append([item["name"] for item in page["identifiers"]])
        token = page["next-page-token"]
    assert found == [names[:2], names[2:4], names[4:]]
    for levels in ([], [""], ["a\x1fb"], ["n" * 129], [1], ["a\0"]):
        assert outcome(rest(server, "POST", "namespaces", {"namespace": levels})) == BAD_REQUEST


def test_a_staged_table_appears_with_its_rows_or_not_at_all(server):
    catalog = server.catalog()
    first, second = (catalog.create_table_transaction("default.t", PLAIN) for _ in range(2))
    first.append(plain_rows([1]))
    second.append(plain_rows([2]))
    assert catalog.list_tables("default") == []
    first.commit_transaction()
    with pytest.raises(exceptions.CommitFailedException, match="already exists"):
        second.commit_transaction()
    assert ids(catalog.load_table("default.t")) == sql_ids(server, "t") == [1]


def test_format_version_3_is_refused_and_1_can_be_upgraded(server):
    table = create(server, "t")
    defaulted = SCHEMA | {"fields": [SCHEMA["fields"][0] | {"write-default": 1}]}
    variant = SCHEMA | {"fields": [SCHEMA["fields"][0] | {"type": "variant"}]}
    for request in [
        {"schema": SCHEMA, "properties": {"format-version": "3"}},
        {"schema": defaulted},
        {"schema": variant},
    ]:
        reply = rest(server, "POST", "namespaces/default/tables", {"name": "u"} | request)
        assert outcome(reply) == BAD_REQUEST and "format version" in reply.text
    reply = commit(server, "t", [{"action": "upgrade-format-version", "format-version": 3}])
    assert outcome(reply) == BAD_REQUEST and "3 is not supported" in reply.text
    assert table.refresh().format_version == 2
    old = server.catalog().create_table("default.old", PLAIN, properties={"format-version": "1"})
    old.append(plain_rows([1, 2]))
    old.append(plain_rows([3]))
    assert (old.format_version, sql_ids(server, "old")) == (1, [1, 2, 3])
    old.transaction().upgrade_table_version(2).commit_transaction()
    server.sql("DELETE FROM old WHERE id = 2")
    assert ids(old) == [1, 3]


def test_each_requirement_is_checked(server):
    table = create(server, "t", [1])
    head = table.current_snapshot().snapshot_id
    uuid = str(table.metadata.table_uuid)
    for kind, key, right, wrong in [
        ("table-uuid", "uuid", uuid, "0" * 8 + uuid[8:]),
        ("ref-snapshot-id", "snapshot-id", head, None),
        ("ref-snapshot-id", "snapshot-id", head, head + 1),
        ("last-assigned-field-id", "last-assigned-field-id", 2, 3),
        ("current-schema-id", "current-schema-id", 0, 1),
        ("last-assigned-partition-id", "last-assigned-partition-id", 999, 1000),
        ("default-spec-id", "default-spec-id", 0, 1),
        ("default-sort-order-id", "default-sort-order-id", 0, 1),
    ]:
        requirement = {"type": f"assert-{kind}", "ref": "main"}
        refused = commit(server, "t", [set_properties(bad=kind)], [requirement | {key: wrong}])
        assert outcome(refused) == CONFLICT
        assert commit(server, "t", [set_properties(last=kind)], [requirement | {key: right}]).ok
    assert outcome(commit(server, "t", [], [{"type": "assert-create"}])) == CONFLICT
    assert outcome(commit(server, "t", [], [{"type": "assert-nothing"}])) == BAD_REQUEST
    assert outcome(commit(server, "missing", [])) == (404, "NoSuchTableException")
    assert table.refresh().properties == {"last": "default-sort-order-id"}


def test_an_invalid_commit_is_refused_whole(server):
    table = create(server, "t", [1])
    before = table.metadata_location

    def with_file(**entry):
        return snapshot_adding(table, [write_file(server, table, {("id", 1): [2]}, **entry)])

    def with_snapshot(**members):
        updates = with_file()
        updates[0]["snapshot"] |= {key.replace("_", "-"): v for key, v in members.items()}
        return updates

    def with_damaged(which, damage):
        updates = with_file()
        number = updates[0]["snapshot"]["snapshot-id"]
        path = f"{table.location()}/metadata/{which.format(number)}.avro"
        put(server, path, damage(table.io.new_input(path).open().read()))
        return updates

    junk = put(server, f"{table.location()}/junk", b"x" * 40)
    twice = write_file(server, table, {("id", 1): [2]})
    retyped = table.schema().model_dump()
    retyped["fields"][0]["type"] = "string"
    spec = {"fields": [{"name": "p", "source-id": 2, "transform": "day"}]}
    for updates, expected, words in [
        (with_file(file_path=f"{table.location()}/none"), BAD_REQUEST, "does not exist"),
        (with_file(file_path="file:/data/a.parquet"), BAD_REQUEST, "not in this server's S3"),
        (with_file(file_path=junk, file_size_in_bytes=40), BAD_REQUEST, "as Parquet"),
        (with_file(file_size_in_bytes=5), BAD_REQUEST, "not 5"),
        (with_file(record_count=9), BAD_REQUEST, "1 rows"),
        (snapshot_adding(table, [twice, twice]), BAD_REQUEST, "twice"),
        (with_snapshot(manifest_list=junk), BAD_REQUEST, "not an Avro file"),
        (with_snapshot(manifest_list=junk + "2"), BAD_REQUEST, "does not exist"),
        (with_snapshot(manifest_list=junk)[:1], BAD_REQUEST, "not an Avro file"),
        (with_damaged("{}-0", lambda data: data[:-20]), BAD_REQUEST, "damaged"),
        (with_damaged("list-{}", lambda data: data[:-20]), BAD_REQUEST, "damaged"),
        (with_snapshot(sequence_number=1), CONFLICT, "sequence number 1"),
        (with_snapshot(snapshot_id=table.metadata.current_snapshot_id), BAD_REQUEST, "exists"),
        ([set_ref("main", 5)], BAD_REQUEST, "no snapshot 5"),
        ([set_ref("main", table.metadata.current_snapshot_id, "tag")], BAD_REQUEST, "branch"),
        ([{"action": "add-spec", "spec": spec}], BAD_REQUEST, "suits day"),
        ([{"action": "set-default-spec", "spec-id": 4}], BAD_REQUEST, "id 4"),
        ([{"action": "set-current-schema", "schema-id": -1}], BAD_REQUEST, "none was added"),
        ([{"action": "remove-schemas", "schema-ids": [0]}], BAD_REQUEST, "current schema"),
        ([{"action": "set-location", "location": "/tmp"}], BAD_REQUEST, "s3://"),
        ([{"action": "set-location", "location": "s3://none/t"}], BAD_REQUEST, "bucket"),
        ([set_properties(**{"table.retention.ms": "1h"})], BAD_REQUEST, "milliseconds"),
        ([{"action": "paint"}], BAD_REQUEST, "unknown action"),
        (
            [
                {"action": "add-schema", "schema": retyped},
                {"action": "set-current-schema", "schema-id": -1},
            ],
            BAD_REQUEST,
            "change its type",
        ),
    ]:
        reply = commit(server, "t", [set_properties(half="done"), *updates])
        assert outcome(reply) == expected and words in reply.text, reply.text
    stale, base = with_file(), at_head(table)
    assert table.refresh().metadata_location == before
    server.sql("INSERT INTO t VALUES (3, 'b')")
    assert outcome(commit(server, "t", stale, [base])) == CONFLICT
    assert ids(table) == sql_ids(server, "t") == [1, 3]


def test_a_transaction_changes_every_table_or_none(server):
    tables = [create(server, name, [1]) for name in "ab"]

    def change(table, **entry):
        file = write_file(server, table, {("id", 1): [2]}, **entry)
        identifier = {"namespace": ["default"], "name": table.name()[-1]}
        updates = snapshot_adding(table, [file])
        return {"identifier": identifier, "requirements": [at_head(table)], "updates": updates}

    def send(*changes):
        return rest(server, "POST", "transactions/commit", {"table-changes": changes})

    a, b = map(change, tables)
    assert outcome(send(a, change(tables[1], record_count=2))) == BAD_REQUEST
    assert outcome(send(a, b | {"requirements": a["requirements"]})) == CONFLICT
    assert outcome(send(a, a)) == outcome(send()) == BAD_REQUEST
    assert [ids(table) for table in tables] == [[1], [1]]
    assert send(a, b).status_code == 204
    assert [ids(table) for table in tables] == [[1, 2], [1, 2]]


def test_a_snapshot_id_keeps_every_digit_and_any_codec_is_read(server):
    table = create(server, "t")
    for number, codec in enumerate(["null", "deflate", "zstandard"]):
        add_files(server, table, write_file(server, table, {("id", 1): [number]}), codec=codec)
    updates = snapshot_adding(table, [])
    updates[0]["snapshot"]["snapshot-id"] = updates[1]["snapshot-id"] = 9007199254740993
    assert commit(server, "t", updates).json()["metadata"]["current-snapshot-id"] == 2**53 + 1
    assert sql_ids(server, "t") == [0, 1, 2]


def test_deletes_apply_by_sequence_number_and_partition(server):
    table = create(server, "t", [1, 2, 3])
    (unpartitioned,) = data_paths(table)
    table.update_spec().add_identity("kind").commit()
    table.append(pyarrow.concat_tables([plain_rows([4, 5, 6], "a"), plain_rows([4, 5, 7], "b")]))
    in_b = next(path for path in data_paths(table) if "kind=b" in path)
    add_files(server, table, position_deletes(server, table, in_b, [2], ["b"]))
    add_files(server, table, position_deletes(server, table, unpartitioned, [0]), spec_id=0)
    assert ids(table) == sql_ids(server, "t") == [2, 3, 4, 4, 5, 5, 6]
    again = write_file(server, table, {("id", 1): [4], ("kind", 2): ["a"]}, partition=["a"])
    add_files(server, table, equality_deletes(server, table, [2, 4], ["a"]), again)
    assert sql_ids(server, "t") == [2, 3, 4, 4, 5, 5, 6]
    add_files(server, table, equality_deletes(server, table, [3, 5]), spec_id=0)
    assert sql_ids(server, "t") == [2, 4, 4, 6]
    assert sorted(len(file["deletes"]) for file in plan(server, "t")["files"]) == [1, 2, 2, 2]

    # A delete file goes with the last file that it applies to, and PyIceberg can then read again.
    server.sql("UPDATE t SET id = id + 10 WHERE id = 2")
    assert server.admin("GET", "tables/default/t")["delete-files"] == 3
    server.sql("UPDATE t SET id = id + 10")
    assert server.admin("GET", "tables/default/t")["delete-files"] == 0
    assert ids(table) == sql_ids(server, "t") == [14, 14, 16, 22]


def test_removing_a_file_conflicts_only_with_changes_to_it(server):
    table = create(server, "t", [1, 2], [3])
    base = plan(server, "t", ids=True)
    first, second = base["files"]

    def remove(file):
        body = {"base-version": base["version"], "remove": [file["id"]]}
        url = "../admin/v1/tables/default/t/commit"
        return rest(server, "POST", url, body).status_code

    table.append(plain_rows([4]))
    add_files(server, table, position_deletes(server, table, first["path"], [0]))
    assert remove(first) == 409
    assert commit(server, "t", [set_ref("main", table.snapshots()[2].snapshot_id)]).ok
    assert remove(second) == 409
    base = plan(server, "t", ids=True)
    table.refresh().append(plain_rows([5]))
    assert (remove(second), remove(second)) == (200, 409)
    assert ids(table) == [1, 2, 4, 5]


def test_branches_tags_and_rollback(server):
    table = create(server, "t", [1], [2])
    first, second = (snapshot.snapshot_id for snapshot in table.snapshots())
    table.manage_snapshots().create_tag(first, "v1").create_branch(second, "work").commit()
    table.append(plain_rows([3]), branch="work")
    server.sql("DELETE FROM t WHERE id = 1")
    work = table.refresh().refs()["work"].snapshot_id

    def rows(**choice):
        return sum(file["rows"] for file in plan(server, "t", **choice)["files"])

    assert (rows(), rows(ref="v1"), rows(ref="work")) == (1, 1, 3)
    assert sql_ids(server, f"t AT (VERSION => {work})") == ids(table, snapshot_id=work) == [1, 2, 3]
    for target, expected in [(first, [1]), (work, [1, 2, 3]), (second, [1, 2])]:
        assert commit(server, "t", [set_ref("main", target)]).ok
        assert sql_ids(server, "t") == expected
        server.sql("INSERT INTO t VALUES (9, 'z')")
        assert ids(table) == [*expected, 9]
    for entry in table.history():
        assert plan(server, "t", **{"timestamp-ms": entry.timestamp_ms})["snapshot-id"] in [
            later.snapshot_id
            for later in table.history()
            if later.timestamp_ms == entry.timestamp_ms
        ]
    server.restart()
    assert (rows(), rows(ref="v1"), rows(ref="work")) == (3, 1, 3)


def test_schemas_and_specs_evolve(server):
    schema = pyarrow.schema([("id", pyarrow.int32()), ("ratio", pyarrow.float32())])
    table = server.catalog().create_table("default.t", schema)
    table.update_spec().add_identity("id").commit()
    table.append(pyarrow.table({"id": [-1, 2], "ratio": [0.5, None]}, schema=schema))
    with table.update_schema() as change:
        change.update_column("id", LongType()).update_column("ratio", DoubleType())
    table.append(pyarrow.table({"id": [2, 2**40], "ratio": [1.5, 2.5]}))
    assert len(plan(server, "t", filter={"type": "eq", "term": "id", "value": 2})["files"]) == 2
    server.sql("DELETE FROM t WHERE id = 2")
    assert ids(table) == sql_ids(server, "t") == [-1, 2**40]
    change = table.update_schema(allow_incompatible_changes=True)
    with pytest.raises(exceptions.BadRequestError, match="cannot be required"):
        change.add_column("must", IntegerType(), required=True).commit()
    with table.refresh().update_schema(allow_incompatible_changes=True) as change:
        change.update_column("ratio", required=True).add_column("note", StringType())
    removal = {"action": "remove-partition-specs", "spec-ids": [1]}
    table.update_spec().remove_field("id").commit()
    assert outcome(commit(server, "t", [removal])) == BAD_REQUEST
    assert commit(server, "t", [{"action": "remove-schemas", "schema-ids": [0, 1]}]).ok
    assert list(table.refresh().schemas()) == [2] and sql_ids(server, "t") == [-1, 2**40]


def test_a_spec_stays_while_any_snapshot_uses_it(server):
    table = create(server, "t", [1], **{"history.expire.max-ref-age-ms": -1})
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "old").commit()
    table.update_spec().add_identity("kind").commit()
    server.sql("DELETE FROM t; INSERT INTO t VALUES (2, 'b')")
    assert commit(server, "t", [set_properties(**{"table.snapshot.retention.ms": "0"})]).ok
    await_snapshots(server, table, 2)
    removal = {"action": "remove-partition-specs", "spec-ids": [0]}
    assert outcome(commit(server, "t", [removal])) == BAD_REQUEST
    expiry = {"action": "remove-snapshots", "snapshot-ids": [table.refs()["old"].snapshot_id]}
    assert commit(server, "t", [expiry, removal]).ok and sql_ids(server, "t") == [2]


def test_a_wrong_summary_in_a_manifest_list_does_not_hide_a_file_from_removal(server):
    table = create(server, "t", [1])
    (manifest,) = table.current_snapshot().manifests(table.io)
    updates = snapshot_adding(table, [])
    snapshot = updates[0]["snapshot"]
    misleading = copy.deepcopy(manifest)
    misleading.min_sequence_number = 2
    output = table.io.new_output(snapshot["manifest-list"] + "2")
    with write_manifest_list(2, output, snapshot["snapshot-id"], None, 2, "null") as listing:
        listing.add_manifests([misleading])
    snapshot["manifest-list"] = output.location
    assert commit(server, "t", updates).ok
    server.sql("DELETE FROM t")
    assert ids(table) == []


def test_files_without_field_ids_are_read_by_the_name_mapping(server):
    table = create(server, "t")
    path = f"{table.location()}/loose.parquet"
    with table.io.new_output(path).create() as output:
        pyarrow.parquet.write_table(plain_rows([1], "old"), output)
    table.add_files([path])
    table.update_schema().rename_column("kind", "sort").commit()
    assert server.sql("FROM t") == [{"id": 1, "sort": "old"}]


def test_rename_and_register(server):
    catalog = server.catalog()
    table = create(server, "t", [1], [2])
    server.sql("DELETE FROM t WHERE id = 1")
    table.refresh().manage_snapshots().create_tag(table.snapshots()[1].snapshot_id, "v").commit()
    catalog.create_namespace("other")
    before = catalog.rename_table("default.t", "other.u")
    assert not catalog.table_exists("default.t") and sql_ids(server, "other.u") == [2]
    catalog.drop_table("other.u")
    again = catalog.register_table("default.again", before.metadata_location)
    assert again.metadata == before.metadata
    server.admin("POST", "tables/other/u/purge", {})
    server.sql("INSERT INTO again VALUES (3, 'b')")
    assert ids(again) == [2, 3] and again.history()[:-1] == before.history()
    assert ids(again, snapshot_id=again.refs()["v"].snapshot_id) == [1, 2]
    assert len(plan(server, "again", ref="v")["files"]) == 2
    request = {"name": "again", "metadata-location": before.metadata_location}
    reply = rest(server, "POST", "namespaces/default/register", request)
    assert outcome(reply) == (409, "AlreadyExistsException")
    assert rest(server, "POST", "namespaces/default/register", request | {"overwrite": True}).ok
    assert sql_ids(server, "again") == [2]
    junk = put(server, "s3://warehouse/junk.json", json.dumps({"format-version": 2}))
    request = {"name": "bad", "metadata-location": junk}
    assert outcome(rest(server, "POST", "namespaces/default/register", request)) == BAD_REQUEST


def test_s3_refuses_to_change_a_tables_files(server):
    table = create(server, "t", [1])
    (old,) = data_paths(table)
    table.overwrite(plain_rows([2]))
    head = table.current_snapshot()
    current = [*data_paths(table), head.manifest_list, table.metadata_location]
    current += [manifest.manifest_path for manifest in head.manifests(table.io)]
    for path in [*current, old]:
        with pytest.raises(ClientError, match="AccessDenied.*default.t"):
            put(server, path, b"x")
    for path in current:
        with pytest.raises(OSError, match="ACCESS_DENIED"):
            table.io.delete(path)
    table.io.delete(old)
    assert old not in objects(server, table) and ids(table) == [2]
    rollback = commit(server, "t", [set_ref("main", table.snapshots()[0].snapshot_id)])
    assert outcome(rollback) == BAD_REQUEST


def test_concurrent_writers_lose_no_update(server):
    create(server, "t", [0])

    def through_pyiceberg():
        table = server.catalog().load_table("default.t")
        while True:
            (count,) = ids(table)
            try:
                return table.overwrite(plain_rows([count + 1]))
            except exceptions.CommitFailedException:
                continue

    def through_sql():
        while (result := server.cli("sql", "UPDATE t SET id = id + 1", check=False)).returncode:
            assert b"commit" in result.stderr

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda increment: increment(), [through_pyiceberg, through_sql] * 4))
    assert sql_ids(server, "t") == ids(server.catalog().load_table("default.t")) == [8]
