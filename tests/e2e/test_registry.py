"""The schema registry's API and rules."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from confluent_kafka.schema_registry import (
    Metadata,
    MetadataProperties,
    Schema,
    SchemaRegistryError,
)
from google.protobuf import descriptor_pb2

from registry_tools import body_of, call, client_of, code, ok, record, register

V1 = record(a="int")
V2 = record(a="long", b=("string", ""))


def avro(schema):
    return Schema(json.dumps(schema), "AVRO")


def test_confluents_client_manages_subjects_across_a_crash(server):
    client = client_of(server)
    odd = "a/b c%é"
    first = client.register_schema(odd, avro(V1))
    second = client.register_schema(odd, avro(V2))
    assert (first, second, client.register_schema("other", avro(V1))) == (1, 2, 1)
    assert client.set_compatibility(odd, "full") == {"compatibility": "FULL"}
    server.kill()
    server.start()

    client = client_of(server)
    assert client.get_subjects() == [odd, "other"]
    assert client.get_subjects("ot") == client.get_subjects(offset=1, limit=5) == ["other"]
    assert client.get_versions(odd) == [1, 2]
    latest = client.get_latest_version(odd)
    assert (latest.version, latest.schema_id, json.loads(latest.schema.schema_str)) == (2, 2, V2)
    assert client_of(server).get_schema_by_guid(latest.guid) == client.get_schema(2)
    assert client.lookup_schema(odd, avro(V1)).version == 1
    assert client.get_subjects_by_schema_id(1) == [odd, "other"]
    assert [(use.subject, use.version) for use in client.get_schema_versions(2)] == [(odd, 2)]
    assert (client.get_compatibility(odd), client.get_compatibility()) == ("FULL", "BACKWARD")
    assert not client.test_compatibility(odd, avro(V1))
    assert client.test_compatibility_all_versions("new", avro(V1))
    assert sorted(client.get_schema_types()) == ["AVRO", "JSON", "PROTOBUF"]
    assert ok(server, "GET", "schemas/ids/1/schema") == V1
    assert ok(server, "GET", "subjects/other/versions/latest/schema") == V1
    listed = ok(server, "GET", "schemas?latestOnly=true")
    assert [(s["subject"], s["id"], json.loads(s["schema"])) for s in listed] == [
        (odd, 2, V2),
        ("other", 1, V1),
    ]
    with pytest.raises(SchemaRegistryError, match="/a: long cannot be read as int") as refusal:
        client.register_schema(odd, avro(record(a="int", c=("int", 0))))
    assert refusal.value.error_code == 409

    owned = Schema(
        json.dumps(V1), "AVRO", metadata=Metadata(None, MetadataProperties({"o": "x"}), None)
    )
    assert client.register_schema("other", owned) == 3
    assert client_of(server).get_schema(3).metadata.properties.properties == {"o": "x"}


def test_refusals_have_confluents_codes(server):
    register(server, "s", V1)
    post = "subjects/t/versions"
    deep = "int"
    for _ in range(300):
        deep = {"type": "array", "items": deep}
    option = """import "google/protobuf/descriptor.proto"; message A { optional A a = 1; }
        extend google.protobuf.FileOptions { optional A a = 5000; } option (a)"""
    invalid = [
        {},
        {"schema": "{"},
        body_of(V1, "XML"),
        body_of(record(a="Unknown")),
        body_of(record(a=["int", "int"])),
        body_of(record(**{"a-b": "int"})),
        body_of(record(a=record())),
        body_of({"type": "enum", "name": "E", "symbols": ["A"], "default": "B"}),
        body_of({"type": "fixed", "name": "F", "size": -1}),
        body_of(deep),
        body_of(V1, references=[{"name": "x", "subject": "none", "version": 1}]),
        body_of({}, "JSON", references=[{"name": "x", "subject": "s", "version": 1}]),
        body_of({"type": "text"}, "JSON"),
        body_of({"properties": {"a": 1}}, "JSON"),
        body_of("message {", "PROTOBUF"),
        body_of("message A { optional B b = 1; }", "PROTOBUF"),
        body_of('import "/etc/passwd"; message A {}', "PROTOBUF"),
        body_of("message A {" * 5000 + "}" * 5000, "PROTOBUF"),
        body_of(option + " = {" + "a {" * 100000 + "}" * 100001 + ";", "PROTOBUF"),
        body_of(option + ".a" * 100000 + " = {};", "PROTOBUF"),
    ]
    assert [code(server, "POST", post, body) for body in invalid] == [42201] * len(invalid)
    for expected, *request in [
        (40401, "GET", "subjects/t/versions"),
        (40401, "POST", "subjects/t", body_of(V1)),
        (40402, "GET", "subjects/s/versions/2"),
        (40403, "GET", "schemas/ids/2"),
        (40403, "GET", "schemas/ids/x"),
        (40403, "POST", "subjects/s", body_of(V2)),
        (40408, "GET", "config/s"),
        (40409, "GET", "mode/s"),
        (42202, "GET", "subjects/s/versions/0"),
        (42203, "PUT", "config", {"compatibility": "SIDEWAYS"}),
        (42204, "PUT", "mode", {"mode": "OFF"}),
        (42205, "PUT", "config", {"compatibilityGroup": "major"}),
        (42205, "POST", post, body_of(V2, id=7)),
        (42208, "GET", f"subjects/{'s' * 481}/versions"),
        (42208, "GET", "subjects/s%00/versions"),
        (42208, "GET", "subjects/%ff/versions"),
        (42209, "POST", post, body_of(record(a="int") | {"doc": "x" * (4 << 20)})),
        (400, "POST", post, []),
        (404, "GET", "associations/resources/-/t"),
    ]:
        assert code(server, *request) == expected, request
    form = requests.post(f"{server.url}/registry/{post}", data=json.dumps(body_of(V1)), timeout=60)
    assert form.status_code == 415
    assert ok(server, "GET", "subjects") == ["s"]
    assert ok(server, "GET", "config/s?defaultToGlobal=true") == {"compatibilityLevel": "BACKWARD"}


def test_deletion_is_soft_and_then_permanent_and_spares_what_is_referred_to(server):
    register(server, "inner", record("Inner", a="int"))
    reference = {"name": "Inner", "subject": "inner", "version": -1}
    outer = register(server, "outer", record(inner="Inner"), references=[reference])
    assert ok(server, "GET", f"schemas/ids/{outer}")["references"] == [reference | {"version": 1}]
    assert ok(server, "GET", "subjects/inner/versions/1/referencedby") == [outer]
    assert code(server, "DELETE", "subjects/inner") == 42206
    assert code(server, "DELETE", "subjects/outer?permanent=true") == 40405
    assert code(server, "DELETE", "subjects/outer/versions/1?permanent=true") == 40407
    assert ok(server, "DELETE", "subjects/outer/versions/latest") == 1
    assert code(server, "DELETE", "subjects/outer/versions/1") == 40406
    assert code(server, "DELETE", "subjects/outer") == 40404
    assert code(server, "GET", "subjects/outer/versions/1") == 40401
    assert ok(server, "GET", "subjects/outer/versions/1?deleted=true")["deleted"]
    assert ok(server, "GET", "subjects?deletedOnly=true") == ["outer"]
    assert ok(server, "GET", "subjects/inner/versions/1/referencedby") == []
    assert ok(server, "DELETE", "subjects/inner") == [1]
    # Records of the outer schema can still be read, so they still need the inner one.
    assert "Inner" in ok(server, "GET", f"schemas/ids/{outer}")["schema"]
    assert code(server, "DELETE", "subjects/inner?permanent=true") == 42206
    assert ok(server, "POST", "subjects/outer/versions", body_of("string"))["version"] == 2
    assert ok(server, "DELETE", "subjects/outer/versions/1?permanent=true") == 1
    assert ok(server, "DELETE", "subjects/inner?permanent=true") == [1]
    assert code(server, "GET", f"schemas/ids/{outer}") == 40403
    assert ok(server, "GET", "subjects?deleted=true") == ["outer"]
    assert register(server, "inner", record("Inner", a="int")) == 4


def test_an_import_keeps_ids_and_versions(server):
    client = client_of(server)
    register(server, "old", "string")
    assert code(server, "PUT", "mode", {"mode": "IMPORT"}) == 42205
    assert client.update_global_mode("IMPORT", force=True) == "IMPORT"
    assert register(server, "s", V1, id=100070, version=7) == 100070
    assert register(server, "s", V1, id=100070, version=7) == 100070
    assert register(server, "s", "boolean", id=100030, version=3) == 100030
    assert register(server, "twin", V1, id=5, version=1) == 5
    assert code(server, "POST", "subjects/s/versions", body_of(V2, id=100030)) == 42205
    assert code(server, "POST", "subjects/s/versions", body_of(V2, id=9, version=3)) == 42201
    assert code(server, "POST", "subjects/s/versions", body_of(V2)) == 42205
    client.update_global_mode("READWRITE")
    assert register(server, "s", V2) == 100071
    assert client.get_versions("s") == [3, 7, 8]
    client.delete_subject("s")
    client.delete_subject("s", permanent=True)
    assert register(server, "third", V1) == 5

    assert client.update_mode("twin", "READONLY") == client.get_mode("twin") == "READONLY"
    assert register(server, "twin", V1) == 5
    assert code(server, "POST", "subjects/twin/versions", body_of(V2)) == 42205
    assert code(server, "DELETE", "subjects/twin") == 42205
    client.update_mode("twin", "READWRITE")
    client.update_global_mode("READONLY_OVERRIDE")
    assert code(server, "POST", "subjects/twin/versions", body_of(V2)) == 42205


def test_one_registrys_list_can_be_imported_into_another(server, start_server):
    register(server, "inner", record("Inner", a="int"))
    reference = {"name": "Inner", "subject": "inner", "version": 1}
    register(server, "a", record(inner="Inner"), references=[reference])
    register(server, "p", proto("map<int32, M> m = 1;"), "PROTOBUF")
    listed = ok(server, "GET", "schemas")
    other = start_server()
    ok(other, "PUT", "mode", {"mode": "IMPORT"})
    for schema in sorted(listed, key=lambda schema: schema["id"]):
        ok(other, "POST", f"subjects/{schema['subject']}/versions", schema)
    assert ok(other, "GET", "schemas") == listed


def test_writers_at_once_get_distinct_ids_and_versions(server):
    ok(server, "PUT", "config", {"compatibility": "NONE"})
    schemas = [record(**{f"f{n // 2}": "int"}) for n in range(60)]
    with ThreadPoolExecutor(8) as pool:
        ids = list(pool.map(lambda schema: register(server, "s", schema), schemas))
    assert ids[::2] == ids[1::2] and sorted(ids[::2]) == list(range(1, 31))
    assert ok(server, "GET", "subjects/s/versions") == list(range(1, 31))


def test_spellings_of_one_schema_get_one_id(server):
    spelled = {"fields": [{"type": {"type": "int"}, "name": "a"}], "name": "n.R", "type": "record"}
    assert register(server, "a", V1 | {"namespace": "n"}) == register(server, "a", spelled)
    assert register(server, "j", {"title": "t", "type": "object"}, "JSON") == register(
        server, "j", {"type": "object", "title": "t"}, "JSON"
    )
    unsigned = {"type": "integer", "maximum": 2**64 - 1}
    assert (
        ok(server, "GET", f"schemas/ids/{register(server, 'u', unsigned, 'JSON')}/schema")
        == unsigned
    )

    # Java's serializer spells out a map's entry, and Python's sends a descriptor.
    text = 'syntax = "proto3"; package p; message M { map<string, int32> m = 2; int32 a = 1; }'
    java = """syntax = "proto3"; package p; // from Java
        message M { repeated .p.M.MEntry m = 2; int32 a = 1;
          message MEntry { option map_entry = true; string key = 1; int32 value = 2; } }"""
    first = register(server, "p", text, "PROTOBUF")
    serialized = ok(server, "GET", f"schemas/ids/{first}?format=serialized")["schema"]
    descriptor = descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(serialized))
    assert descriptor.message_type[0].field[0].type_name == ".p.M.MEntry"
    shown = ok(server, "GET", f"schemas/ids/{first}")["schema"]
    assert "map<string, int32> m = 2;" in shown
    assert {register(server, "p", form, "PROTOBUF") for form in (java, serialized, shown)} == {
        first
    }
    ordered = 'syntax = "proto3"; package p; message M { int32 a = 1; map<string, int32> m = 2; }'
    second = register(server, "p", ordered, "PROTOBUF")
    assert second != first
    assert (
        ok(server, "POST", "subjects/p?normalize=true", body_of(text, "PROTOBUF"))["id"] == second
    )
    ok(server, "PUT", "config/q", {"normalize": True})
    assert register(server, "q", text, "PROTOBUF") == second


def test_every_file_that_serializers_leave_out_can_be_imported(server):
    names = "calendar_period color date datetime dayofweek decimal expr fraction interval latlng "
    names += "localized_text money month phone_number postal_address quaternion timeofday"
    files = [f"google/type/{name}" for name in names.split()]
    files += [f"google/protobuf/{name}" for name in ("any", "api", "empty", "field_mask", "struct")]
    files += ["confluent/meta", "confluent/type/decimal"]
    text = 'syntax = "proto3";' + "".join(f'import "{name}.proto";' for name in files)
    text += """message M { confluent.type.Decimal d = 1
        [(confluent.field_meta) = { params: [{ key: "scale", value: "2" }] }]; }"""
    shown = ok(server, "GET", f"schemas/ids/{register(server, 's', text, 'PROTOBUF')}")["schema"]
    assert "scale" in shown and register(server, "s", shown, "PROTOBUF") == 1


def enum(*symbols, **more):
    return {"type": "enum", "name": "E", "symbols": symbols} | more


def proto(fields, rest="", syntax="proto3"):
    return f'syntax = "{syntax}"; message M {{ {fields} }} {rest}'


def closed(*required, **properties):
    return opened(*required, **properties) | {"additionalProperties": False}


def opened(*required, **properties):
    return {"type": "object", "properties": properties, "required": required}


TEXT, NUMBER = {"type": "string"}, {"type": "number"}
LINKED = record(a="int", next=["null", "R"])
RENAMED = record() | {"fields": [{"name": "b", "type": "int", "aliases": ["a"]}]}
TREE = closed(v={"type": "integer"}, kids={"type": "array", "items": {"$ref": "#"}})

# An old schema, a new one, and whether the new can read the old, and the old the new.
CHANGES = {
    "AVRO": [
        (V1, record(a="int", b=("int", 0)), True, True),
        (V1, record(a="int", b="int"), False, True),
        (V1, record(a="double"), True, False),
        (V1, record(a=["null", "int"]), True, False),
        (V1, record(a="string"), False, False),
        (V1, record("Other", a="int"), False, False),
        (V1, record("Other", a="int") | {"aliases": ["R"]}, True, False),
        (V1, RENAMED, True, False),
        ("string", "bytes", True, True),
        (enum("A"), enum("A", "B"), True, False),
        (enum("A", default="A"), enum("A", "B"), True, True),
        (enum("A"), V1 | {"name": "E"}, False, False),
        ({"type": "map", "values": "int"}, {"type": "map", "values": "long"}, True, False),
        (
            {"type": "fixed", "name": "F", "size": 1},
            {"type": "fixed", "name": "F", "size": 2},
            False,
            False,
        ),
        (LINKED, record(a="long", next=["null", "R"]), True, False),
    ],
    "PROTOBUF": [
        (proto("int32 a = 1;"), proto("uint64 renamed = 1; string b = 2;"), True, True),
        (proto("int32 a = 1;"), proto("E a = 1;", "enum E { A = 0; }"), True, True),
        (proto("int32 a = 1;"), proto("sint32 a = 1;"), False, False),
        (proto("fixed32 a = 1;"), proto("float a = 1;"), False, False),
        (proto("int32 a = 1;"), proto("repeated int32 a = 1;"), False, False),
        (proto("string a = 1;"), proto("repeated bytes a = 1;"), True, True),
        (proto("bytes a = 1;"), proto("M a = 1;"), False, False),
        (proto("M a = 1;"), proto("M a = 1;", "message N {}"), True, False),
        (proto("M a = 1;", "message N {}"), proto("N a = 1;", "message N {}"), False, False),
        (proto(""), proto("", "package p;"), False, False),
        (proto("map<int32, bool> a = 1;"), proto("map<int32, string> a = 1;"), False, False),
        (proto("bool a = 1;"), proto("oneof o { bool a = 1; bool b = 2; }"), True, True),
        (
            proto("bool a = 1; bool b = 2;"),
            proto("oneof o { bool a = 1; bool b = 2; }"),
            False,
            True,
        ),
        (
            proto("oneof o { bool a = 1; }"),
            proto("oneof o { bool a = 1; bool b = 2; }"),
            True,
            False,
        ),
        (proto("", syntax="proto2"), proto("required bool a = 1;", syntax="proto2"), False, False),
    ],
    "JSON": [
        (closed(a=TEXT), closed(a=TEXT, b=TEXT), True, False),
        (opened(a=TEXT), opened(a=TEXT, b=TEXT), False, True),
        (opened(a=TEXT), opened(a=TEXT, b={}), True, True),
        (closed(a=TEXT), opened(a=TEXT), True, False),
        (closed(a=TEXT), closed("a", a=TEXT), False, True),
        (closed(a=TEXT), closed("a", a=TEXT | {"default": ""}), True, True),
        ({"type": "integer"}, NUMBER, True, False),
        (TEXT, NUMBER, False, False),
        (TEXT, {"type": ["string", "null"]}, True, False),
        ({"type": ["string", "null"]}, {"oneOf": [{"type": "null"}, TEXT]}, True, True),
        ({"oneOf": [TEXT]}, {"oneOf": [NUMBER, TEXT]}, True, False),
        ({"allOf": [TEXT]}, {"allOf": [TEXT, {"maxLength": 1}]}, False, True),
        ({"enum": [1]}, {"enum": [1, 2]}, True, False),
        (TEXT | {"maxLength": 1}, TEXT | {"maxLength": 2}, True, False),
        (TEXT, TEXT | {"pattern": "a"}, False, True),
        (NUMBER | {"multipleOf": 4}, NUMBER | {"multipleOf": 2}, True, False),
        ({"items": [TEXT], "additionalItems": False}, {"items": TEXT}, True, False),
        ({"not": NUMBER}, {"not": {"type": "integer"}}, True, False),
        (TREE, TREE | {"properties": TREE["properties"] | {"v": NUMBER}}, True, False),
        (closed(a=TEXT), closed(a={"$ref": "#/$defs/t"}) | {"$defs": {"t": TEXT}}, True, True),
    ],
}


@pytest.mark.parametrize("kind", CHANGES)
def test_each_level_allows_the_changes_that_it_should(server, kind):
    for number, (old, new, backward, forward) in enumerate(CHANGES[kind]):
        register(server, number, old, kind)
        wanted = {
            "BACKWARD": backward,
            "FORWARD": forward,
            "FULL": backward and forward,
            "NONE": True,
        }
        for level, expected in wanted.items():
            ok(server, "PUT", f"config/{number}", {"compatibility": level})
            path = f"compatibility/subjects/{number}/versions/1?verbose=true"
            verdict = ok(server, "POST", path, body_of(new, kind))
            assert verdict["is_compatible"] == expected != bool(verdict["messages"]), (
                level,
                old,
                new,
                verdict,
            )


@pytest.mark.parametrize("level", ["BACKWARD", "FORWARD", "FULL"])
def test_transitive_levels_look_at_every_version(server, level):
    for schema in (record(a=("int", 0)), record()):
        register(server, "s", schema)
    changed = body_of(record(a=("string", "")))
    ok(server, "PUT", "config", {"compatibility": f"{level}_TRANSITIVE"})
    assert code(server, "POST", "subjects/s/versions", changed) == 409
    assert code(server, "POST", "subjects/s/versions", body_of({}, "JSON")) == 409
    ok(server, "PUT", "config/s", {"compatibility": level})
    assert call(server, "POST", "subjects/s/versions", changed)[0] == 200
    assert ok(server, "DELETE", "config/s") == {"compatibilityLevel": level}
