"""Real clients, logging in over TLS."""

import hashlib
import hmac
import os
import random
import socket
import ssl
import subprocess
import sys
import zlib
from base64 import b64encode

import kafka
import pytest
import requests
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka import admin as kafka_admin
from confluent_kafka.admin import AclOperation, AclPermissionType, ResourcePatternType, ResourceType
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError

import wire
from certificates import make_certificates
from harness import FREE_PORTS, Server, problem_of, run, set_flags, wait_until
from s3_tools import failure, keys_of

MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
ODD_KEY = "day=1/a b+c%20é~(*)//./x"


@pytest.fixture(scope="module")
def admin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    settings = {"auth.enable": "true", "group.initial.rebalance.delay.ms": 0}
    server = Server(folder, settings | make_certificates(folder))
    server.ca_file = server.settings["tls.ca.file"]
    server.start().s3().create_bucket(Bucket="ann")
    yield server
    server.stop()


@pytest.fixture(scope="module")
def ann(admin):
    kinds = ("topic", "group", "transactional-id")
    rights = [f"all {kind} ann*" for kind in kinds] + ["all object ann/*", "all table ann.*"]
    rights += [f"all {kind} streamlake-publish-ann-*" for kind in kinds[1:]]
    return admin.add_user("ann", *rights, "all table default.ann*")


def error_of(future):
    with pytest.raises(KafkaException) as caught:
        future.result(60)
    return caught.value.args[0].code()


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_confluent_kafka(ann, mechanism):
    topic = f"ann-{mechanism}"
    ann.create_topic(topic)
    values = [random.Random(n).randbytes(n * 30000) for n in range(20)]
    producer = ann.producer(sasl_mechanism=mechanism, transactional_id=topic)
    producer.list_topics(timeout=60)
    producer.init_transactions(60)
    producer.begin_transaction()
    for value in values:
        producer.produce(topic, value)
    producer.commit_transaction(60)
    consumer = ann.consumer(sasl_mechanism=mechanism, group_id=topic, fetch_wait_max_ms=20)
    consumer.subscribe([topic])
    assert [consumer.poll(60).value() for _ in values] == values
    consumer.close()

    errors = []
    guesser = ann.producer(sasl_mechanism=mechanism, sasl_password="wrong", error_cb=errors.append)
    wait_until(lambda: guesser.poll(0.1) and errors, "the login to fail")
    assert errors[0].code() == KafkaError._AUTHENTICATION


@pytest.mark.parametrize("mechanism", MECHANISMS)
@pytest.mark.parametrize("release", [None, (0, 11)], ids=["new", "bare tokens"])
def test_kafka_python(ann, mechanism, release):
    topic = f"ann-python-{mechanism}-{bool(release)}"
    ann.create_topic(topic)
    options = {"bootstrap_servers": ann.kafka, "security_protocol": "SASL_SSL"}
    options |= {"ssl_cafile": ann.ca_file, "sasl_mechanism": mechanism, "api_version": release}
    options |= {"sasl_plain_username": "ann", "sasl_plain_password": ann.login[1]}
    producer = kafka.KafkaProducer(**options)
    producer.send(topic, b"value").get(60)
    producer.close()
    consumer = kafka.KafkaConsumer(topic, **options, auto_offset_reset="earliest")
    assert next(consumer).value == b"value"
    consumer.close()


def test_requests_that_overlap_and_pause(ann, connect):
    """More than a connection may queue, so that it stops reading with records yet to decrypt."""
    ann.create_topic("ann-queue")
    client = connect(ann)
    fields = wire.produce_fields("ann-queue", wire.batch([b"value"]))
    frames = [wire.framed(wire.request("produce", 9, fields, n)) for n in range(600)]
    client.socket.sendall(b"".join(frames))
    for n in range(600):
        answer = wire.response("produce", 9, client.read_frame(), n)
        assert answer.topics[0].partitions[0].base_offset == n


def test_kafkas_calls_for_acls_and_users(admin):
    def binding(kind, name, pattern, operation):
        pattern, operation = ResourcePatternType[pattern], AclOperation[operation]
        allow = AclPermissionType.ALLOW
        return kind(ResourceType.TOPIC, name, pattern, "User:bob", "*", operation, allow)

    def alter(client, user, *passwords):
        info = kafka_admin.ScramCredentialInfo(kafka_admin.ScramMechanism.SCRAM_SHA_512, 8192)
        changes = [kafka_admin.UserScramCredentialUpsertion(user, info, it) for it in passwords]
        changes = changes or [kafka_admin.UserScramCredentialDeletion(user, info.mechanism)]
        return client.alter_user_scram_credentials(changes)[user]

    operator = admin.add_user("operator", "alter cluster").admin_client()
    admin.add_user("analyst", "read table hr.pay")
    for name in ("admin", "analyst"):
        assert error_of(alter(operator, name, b"mine")) == KafkaError.CLUSTER_AUTHORIZATION_FAILED
    assert error_of(alter(operator, "bob", b"a", b"b")) == KafkaError.DUPLICATE_RESOURCE
    alter(operator, "bob", b"bob's own").result(60)
    (info,) = operator.describe_user_scram_credentials().result(60)["bob"].scram_credential_infos
    assert (info.mechanism.name, info.iterations) == ("SCRAM_SHA_512", 8192)

    acls = [
        binding(kafka_admin.AclBinding, "bob-", "PREFIXED", "CREATE"),
        binding(kafka_admin.AclBinding, "bob-1", "LITERAL", "WRITE"),
    ]
    for future in operator.create_acls(acls).values():
        future.result(60)
    for name, pattern, found in [
        (None, "ANY", acls),
        ("bob-1", "MATCH", acls),
        ("bob-2", "MATCH", acls[:1]),
        ("bob-1", "ANY", acls[1:]),
        ("bob-", "LITERAL", []),
    ]:
        wanted = binding(kafka_admin.AclBindingFilter, name, pattern, "ANY")
        assert operator.describe_acls(wanted).result(60) == found

    bob = admin.as_user(("bob", "bob's own"))
    bob.create_topic("bob-1")
    bob.cli("produce", "bob-1", input=b"line\n")
    everything = binding(kafka_admin.AclBindingFilter, None, "ANY", "ANY")
    assert operator.delete_acls([everything])[everything].result(60) == acls
    assert bob.admin("GET", "acls")["acls"] == []
    alter(operator, "bob").result(60)
    assert bob.http("GET", "/v1/config").status_code == 401


def test_pyiceberg(ann):
    """Arrow takes its certificates from the environment as it is imported."""
    program = """if True:
        import sys, pyarrow, pyiceberg.catalog
        url, credential = sys.argv[1:]
        catalog = pyiceberg.catalog.load_catalog("lake", uri=url, credential=credential)
        catalog.create_namespace_if_not_exists("ann")
        rows = pyarrow.table({"n": [1, 2, 3]})
        catalog.create_table("ann.python", rows.schema).append(rows)
        assert catalog.load_table("ann.python").scan().to_arrow() == rows
    """
    trust = {"SSL_CERT_FILE": ann.ca_file, "REQUESTS_CA_BUNDLE": ann.ca_file}
    command = [sys.executable, "-c", program, ann.url, ":".join(ann.login)]
    subprocess.run(command, env=os.environ | trust, check=True, timeout=180)


def test_confluents_registry_client(admin):
    user = admin.add_user("schemer", "read subject ann-*", "write subject ann-*")
    settings = {"url": f"{admin.url}/registry", "ssl.ca.location": admin.ca_file}
    client = SchemaRegistryClient(settings | {"basic.auth.user.info": ":".join(user.login)})
    schema = Schema('"long"', "AVRO")
    assert client.register_schema("ann-value", schema) == 1
    assert client.get_subjects() == ["ann-value"]
    for refused, status in ((client, 403), (SchemaRegistryClient(settings), 401)):
        with pytest.raises(SchemaRegistryError) as caught:
            refused.register_schema("other-value", schema)
        assert caught.value.http_status_code == status


def test_our_commands(admin, ann):
    lines = b"".join(b'{"n": %d}\n' % n for n in range(100))
    ann.cli("produce", "ann-cli", input=lines)
    assert ann.cli("consume", "ann-cli", "--from", "beginning").stdout == lines
    ann.sql("create table ann_copy as select n from ann_cli")
    ann.sql("delete from ann_copy where n >= 10")
    assert ann.sql("select sum(n) s from ann_copy") == [{"s": 45}]
    ann.cli("table", "publish", "ann_copy", "--to", "ann-published")
    assert len(ann.cli("consume", "ann-published", "--from", "beginning").stdout.split(b"\n")) == 11
    admin.cli("produce", "other", input=lines)
    for words in (["consume", "other"], ["produce", "other"]):
        assert "ann may not describe" in problem_of(ann.cli(*words, check=False))
    assert "does not exist" in problem_of(ann.cli("sql", "from other", check=False))

    flags = ann.client_flags()
    variables = {"STREAMLAKE_CA_FILE": flags[3], "STREAMLAKE_CREDENTIALS_FILE": flags[5]}
    assert run("topic", "list", *flags[:2], env=os.environ | variables).returncode == 0
    assert "--ca-file" in problem_of(run("status", *flags[:2], *flags[4:]))
    assert "https://" in problem_of(run("status", *flags, "--server", ann.url.replace("s:", ":")))


def test_sql_checks_the_s3_ports_certificate(server, tmp_path):
    server.cli("produce", "t", input=b'{"n": 1}\n')
    server.settings |= make_certificates(tmp_path, "DNS:localhost")
    server.restart()
    # The certificate suits the HTTP port under this name, and not the S3 port as it is advertised.
    server.url = server.url.replace("127.0.0.1", "localhost")
    server.ca_file = server.settings["tls.ca.file"]
    assert "SSL" in problem_of(server.cli("sql", "select sum(n) from t", check=False))


def test_every_port_needs_recent_tls(admin):
    for port in (admin.kafka, admin.url, admin.s3_url):
        address = ("127.0.0.1", int(port.rsplit(":")[-1]))
        with socket.create_connection(address, 60) as plain:
            plain.sendall(b"GET /health HTTP/1.0\r\n\r\n")
            with pytest.raises((ConnectionResetError, EOFError)):
                while reply := plain.recv(4096):
                    assert not reply.startswith(b"HTTP")
                raise EOFError
        for version in (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3):
            context = ssl.create_default_context(cafile=admin.ca_file)
            context.minimum_version = context.maximum_version = version
            with context.wrap_socket(
                socket.create_connection(address), server_hostname=address[0]
            ) as it:
                assert it.version() == version.name.replace("_", ".")


def test_bad_certificates_stop_the_start(admin, tmp_path):
    chain, key, ca = (admin.settings[f"tls.{name}.file"] for name in ("cert", "key", "ca"))
    for settings, cause in [
        ({"tls.cert.file": chain}, "go together"),
        ({"tls.cert.file": key, "tls.key.file": key}, "must be certificates"),
        ({"tls.cert.file": ca, "tls.key.file": key}, "must be the certificate's key"),
        ({"tls.cert.file": chain, "tls.key.file": tmp_path / "none"}, "No such file"),
    ]:
        result = run("serve", "--data-dir", tmp_path, *set_flags(FREE_PORTS | settings))
        assert cause in problem_of(result)


@pytest.mark.parametrize("signs_payload", [False, True])
def test_boto3(ann, signs_payload):
    checksums = "when_required" if signs_payload else "when_supported"
    config = Config(
        s3={"payload_signing_enabled": signs_payload}, request_checksum_calculation=checksums
    )
    s3, key = ann.s3(config=config), {"Bucket": "ann", "Key": ODD_KEY}
    s3.put_object(**key, Body=bytes(300000), Metadata={"note": "two  spaces"})
    assert s3.get_object(**key)["Body"].read() == bytes(300000)
    assert keys_of(s3.list_objects_v2(Bucket="ann", Prefix=ODD_KEY[:12])) == [ODD_KEY]


def test_rclone(ann, tmp_path):
    (tmp_path / "a b+c").write_bytes(bytes(6 << 20))
    secret = ann.admin("GET", "self")["s3_secret"]
    remote = f":s3,provider=Other,region=us-east-1,access_key_id=ann,secret_access_key={secret}"
    remote += f",endpoint='{ann.s3_url}':ann/rclone"
    flags = ["--ca-cert", ann.ca_file, "--config", "", "--s3-upload-cutoff", "5M"]
    for verb in (["copy"], ["check", "--download"]):
        subprocess.run(["rclone", *verb, tmp_path, remote, *flags], check=True, timeout=180)


@pytest.mark.parametrize("version", ["s3v4", "s3"])
def test_presigned_urls(ann, version):
    s3, key = (
        ann.s3(config=Config(signature_version=version)),
        {"Bucket": "ann", "Key": ODD_KEY[:14]},
    )

    def send(method, url, **options):
        return requests.request(method, url, verify=ann.ca_file, timeout=60, **options)

    put = s3.generate_presigned_url("put_object", key | {"ContentType": "a/b"})
    assert send("PUT", put, data=b"bytes", headers={"Content-Type": "a/b"}).status_code == 200
    get = s3.generate_presigned_url("get_object", key | {"ResponseContentType": "c/d; e"})
    assert send("GET", get).content == b"bytes"
    assert send("GET", s3.generate_presigned_url("list_objects", {"Bucket": "ann"})).ok
    copy = {"Content-Type": "a/b", "x-amz-copy-source": "ann/other"}
    for reply in (
        send("DELETE", get),
        send("GET", get.replace("day", "night")),
        send("PUT", put, headers=copy),
        send("PUT", put + "&tagging", headers={"Content-Type": "a/b"}),
        send("GET", s3.generate_presigned_url("get_object", key | {"Bucket": "warehouse"})),
    ):
        assert reply.status_code == 403
    brief = s3.generate_presigned_url("get_object", key, ExpiresIn=1)
    wait_until(lambda: "expired" in send("GET", brief).text, "the URL to expire")
    assert send("GET", s3.generate_presigned_url("get_object", key, 8 * 86400)).status_code == 400


@pytest.mark.parametrize("has_trailer", [False, True])
def test_signed_chunks(ann, has_trailer):
    """botocore signs the request. Java's SDK checks the rest, in tests/interop."""
    secret, chunks = ann.admin("GET", "self")["s3_secret"], [b"first", b"second", b""]
    form = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD" + has_trailer * "-TRAILER"
    headers = {"x-amz-content-sha256": form} | (
        {"x-amz-trailer": "x-amz-checksum-crc32"} if has_trailer else {}
    )
    request = AWSRequest("PUT", f"{ann.s3_url}/ann/chunks-{has_trailer}", headers)
    SigV4Auth(Credentials("ann", secret), "s3", "us-east-1").add_auth(request)
    time, last = request.headers["X-Amz-Date"], request.headers["Authorization"][-64:]
    scope, key = f"{time[:8]}/us-east-1/s3/aws4_request", f"AWS4{secret}".encode()
    for part in scope.split("/"):
        key = hmac.digest(key, part.encode(), "sha256")

    def sign(kind, *parts):
        hashes = [hashlib.sha256(part).hexdigest() for part in parts]
        text = "\n".join([f"AWS4-HMAC-SHA256-{kind}", time, scope, last, *hashes])
        return hmac.digest(key, text.encode(), "sha256").hex()

    parts = []
    for chunk in chunks:
        last = sign("PAYLOAD", b"", chunk)
        parts.append(
            b"%x;chunk-signature=%s\r\n" % (len(chunk), last.encode())
            + chunk
            + b"\r\n" * bool(chunk)
        )
    if has_trailer:
        trailer = b"x-amz-checksum-crc32:" + b64encode(zlib.crc32(b"firstsecond").to_bytes(4))
        signature = sign("TRAILER", trailer + b"\n").encode()
        parts += [trailer + b"\r\n", b"x-amz-trailer-signature:" + signature + b"\r\n"]

    def put(parts):
        body, options = b"".join(parts) + b"\r\n", {"verify": ann.ca_file, "timeout": 60}
        return requests.put(request.url, body, headers=dict(request.headers), **options).status_code

    assert put([parts[0].replace(b"first", b"FIRST"), *parts[1:]]) == 403
    assert put([parts[1], parts[0], *parts[2:]]) == 403
    assert put([parts[0], *parts[2:]]) == 403
    assert put(parts[:-1]) in (400, 403)
    name = {"Bucket": "ann", "Key": f"chunks-{has_trailer}"}
    assert failure(ann.s3().get_object, **name) == (404, "NoSuchKey")
    assert put(parts) == 200
    assert ann.s3().get_object(**name)["Body"].read() == b"firstsecond"
