"""Every operation of every protocol, for a stranger, with a wrong secret, with an expired token,
without each of its rights, and with just those. The rows are in the files rights_*.py."""

import importlib
import itertools
import json
import re
from pathlib import Path

import botocore
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

import wire
from harness import ROOT, Server, acl_of, wait_until
from rights import ADMIN, ANYONE, KafkaCall, Route, S3Call
from rights_kafka import BEFORE_LOGIN
from test_kafka_wire import errors_in

ROWS = [
    row
    for path in sorted(Path(__file__).parent.glob("rights_*.py"))
    for row in importlib.import_module(path.stem).ROWS
]
ROUTES, KAFKA_CALLS, S3_CALLS = (
    [row for row in ROWS if isinstance(row, kind)] for kind in (Route, KafkaCall, S3Call)
)
EVERYTHING = [
    f"all {kind} *"
    for kind in ("topic", "group", "transactional-id", "table", "object", "subject", "volume")
]
ONE_TRY = Config(retries={"total_max_attempts": 1})


def bearer(server):
    form = {"grant_type": "client_credentials"}
    token = server.http("POST", "/v1/oauth/tokens", data=form).json()["access_token"]
    return {"Authorization": f"Bearer {token}"}


class World:
    """A server, and a user whose rights can be set."""

    def __init__(self, folder):
        settings = {"auth.enable": "true", "group.initial.rebalance.delay.ms": 0}
        self.admin = Server(folder, settings | {"auth.token.lifetime.ms": 1000}).start()
        self.admin.create_topic("t")
        self.admin.create_table_topic("orders", settings={"table.name": "shop.orders"})
        # An administrator's, so that only their age can be the reason to refuse them.
        self.expired = bearer(self.admin)
        config = self.admin.http("GET", "/v1/namespaces/shop/tables/orders").json()["config"]
        keys = [config[f"s3.{key}"] for key in ("access-key-id", "secret-access-key")]
        self.expired_keys = *keys, config["s3.session-token"]
        del self.admin.settings["auth.token.lifetime.ms"]
        self.admin.restart()
        self.user, self.acls = self.admin.add_user("ann"), []
        self.token = bearer(self.user)

    def grant(self, rights):
        acls = [acl_of("ann", right) for right in dict.fromkeys(rights)]
        self.admin.admin("POST", "acls", {"remove": self.acls, "add": acls})
        self.acls = acls

    def grant_all_but(self, lacking, needs):
        self.grant([*EVERYTHING, *needs, f"deny {lacking}"])


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("rights"))
    yield world
    world.admin.stop()


def test_the_table_is_whole(world):
    routes = world.admin.admin("GET", "routes")["routes"]
    assert {f"{it['method']} {it['path']}" for it in routes} == {row.pattern for row in ROUTES}
    with wire.Connection(world.admin) as client:
        offered = {api.key for api in client.call("api_versions", 0).apis}
    calls = {row.call for row in KAFKA_CALLS} | BEFORE_LOGIN
    assert offered == {wire.CALLS[call][0] for call in calls}

    table = (ROOT / "src/access/s3/s3.c").read_text()
    operations = re.findall(r'\{(SERVICE|BUCKET|OBJECT), "(\w+)", "?([\w-]+)"?, \w+, (\w+)', table)
    model = world.admin.s3().meta
    covered = set()
    for row in S3_CALLS:
        call = model.service_model.operation_model(model.method_to_api_mapping[row.method])
        path, _, selector = call.http["requestUri"].partition("?")
        scope = ["SERVICE", "BUCKET", "OBJECT"][("Bucket" in row.arguments) + ("Key" in path)]
        selector = (
            "uploadId" if "UploadId" in getattr(call.input_shape, "members", ()) else selector
        )
        selector = "NULL" if selector in ("", "list-type=2") else selector
        covered.add((scope, call.http["method"], selector, "CopySource" in row.arguments))
    assert len(operations) == table.count(", RIGHT_")
    assert covered == {(*first, "copy" in handler) for *first, handler in operations}


def check_route(world, row):
    def status(headers=None, login=None):
        body = row.body if isinstance(row.body, str | bytes | None) else json.dumps(row.body)
        method = row.pattern.split()[0].replace("*", "GET")
        headers = {"Content-Type": row.content_type} | (headers or {})
        reply = world.admin.http(method, row.path, data=body, headers=headers, auth=login)
        return reply.status_code

    if row.needs == ANYONE:
        assert status() == row.gives
        return
    assert status() == 401
    assert status(login=("admin", "not the secret")) == 401
    assert status(world.expired) == 401
    if row.needs == ADMIN:
        world.grant([*EVERYTHING, "all cluster"])
        assert status(world.token) == 403
        assert status(login=world.admin.login) == row.gives
        return
    world.grant([])
    assert not row.needs or status(world.token) == 403
    for lacking in row.needs:
        world.grant_all_but(lacking, row.needs)
        # Creating something in a namespace shows it too.
        if lacking == "describe table shop.*":
            world.grant_all_but("all table shop.*", [])
        assert status(world.token) == 403, lacking
    world.grant(row.needs)
    assert status(world.token) == row.gives


def check_each(rows, check):
    """One test takes all the rows, so that they share one server, and it reports each failure."""
    failures = []
    for row in rows:
        try:
            check(row)
        except AssertionError as failure:
            failures.append(f"{row}\n{failure}")
    assert not failures, "\n\n".join(failures)


def test_http(world):
    wait_until(
        lambda: "expired" in world.admin.http("GET", "/x", headers=world.expired, auth=None).text,
        "the token to expire",
    )
    check_each(ROUTES, lambda row: check_route(world, row))


def test_s3(world):
    admin = world.admin.s3()
    admin.create_bucket(Bucket="photos")
    admin.put_object(Bucket="photos", Key="cat", Body=b"purr")
    upload = admin.create_multipart_upload(Bucket="photos", Key="new")["UploadId"]
    user = world.user.s3(config=ONE_TRY)
    stranger = world.admin.s3(config=Config(signature_version=botocore.UNSIGNED))
    guesser = world.admin.s3(("admin", "not the secret", None), config=ONE_TRY)
    late = world.admin.s3(world.expired_keys, config=ONE_TRY)

    def outcome(client, row):
        more = {"UploadId": upload} if row.method == "upload_part_copy" else {}
        try:
            reply = getattr(client, row.method)(**row.arguments | more)
        except ClientError as failure:
            reply = failure.response
        denied = [it for it in reply.get("Errors", []) if it["Code"] == "AccessDenied"]
        status = 403 if denied else reply["ResponseMetadata"]["HTTPStatusCode"]
        return status, reply.get("Error", {}).get("Code")

    def check(row):
        # An answer to HEAD has no body, so its code is its status.
        assert outcome(stranger, row) in {(403, "AccessDenied"), (403, "403")}
        assert outcome(guesser, row) in {(403, "SignatureDoesNotMatch"), (403, "403")}
        assert outcome(late, row) in {(400, "ExpiredToken"), (400, "400")}
        world.grant([])
        assert not row.needs or outcome(user, row)[0] == 403
        for lacking in row.needs:
            world.grant_all_but(lacking, row.needs)
            assert outcome(user, row)[0] == 403, lacking
        world.grant(row.needs)
        assert outcome(user, row)[0] == row.gives

    wait_until(lambda: outcome(late, S3_CALLS[0])[0] == 400, "the credentials to expire")
    check_each(S3_CALLS, check)


def test_kafka(world):
    admin, user = wire.Connection(world.admin), wire.Connection(world.user)
    versions = {api.key: api for api in admin.call("api_versions", 0).apis}
    names = (f"name-{n}" for n in itertools.count())
    admin.call("init_producer_id", 0, transactional_id="listed", timeout_ms=60000)
    world.admin.admin("POST", "groups/listed/reset", {"to": "end", "topics": ["t"]})

    def attempt(row, version, client, grant=None):
        name = next(names)
        fields = wire.sample_fields(admin, row.call, name)
        fields |= json.loads(json.dumps(row.fields or {}).replace("NAME", name))
        if grant:
            grant([right.replace("NAME", name) for right in row.needs])
        return client.send(row.call, version, **fields)

    def check_version(row, version):
        for at, error in enumerate(row.needs.values()):
            answer = attempt(row, version, user, lambda n, at=at: world.grant_all_but(n[at], n))()
            assert errors_in(answer) == ({error} - {None}), (version, at)
            assert error or not row.shows(answer)
        answer = attempt(row, version, user, world.grant)()
        assert errors_in(answer) == errors_in(attempt(row, version, admin)()), version
        assert not errors_in(answer) & set(row.needs.values())
        assert not row.shows or row.shows(answer)

    def check(row):
        api = versions[wire.CALLS[row.call][0]]
        # These answers have no place for an error, or these requests none for the row's fields.
        oldest = {"produce": 3, "metadata": 4, "find_coordinator": 1, "describe_log_dirs": 3}
        oldest |= {"elect_leaders": 1, "list_config_resources": 1}
        for version in {oldest.get(row.call, api.min_version), api.max_version}:
            check_version(row, version)
        with wire.Connection(world.admin.as_user(None)) as stranger:
            attempt(row, api.max_version, stranger)
            assert stranger.read_frame() is None
        # A connection's login is Kafka's token, and a new secret ends it.
        with wire.Connection(world.admin.as_user(("late", "first secret"))) as late:
            world.admin.admin("PATCH", "users/late", {"secret": "first secret"})
            attempt(row, api.max_version, late)
            assert late.read_frame() is None

    def check_guessers():
        """All at once, since each failure is answered after a delay."""
        guessers = [wire.Connection(world.admin.as_user(None)) for _ in KAFKA_CALLS]
        answers = []
        for guesser, row in zip(guessers, KAFKA_CALLS, strict=True):
            guesser.call("sasl_handshake", 1, mechanism="PLAIN")
            answers.append(guesser.send("sasl_authenticate", 2, token=b"\0admin\0not the secret"))
            attempt(row, versions[wire.CALLS[row.call][0]].max_version, guesser)
        for guesser, answer in zip(guessers, answers, strict=True):
            with guesser:
                assert answer().error == 58 and guesser.read_frame() is None

    world.admin.admin("POST", "users", {"user": "late", "admin": True, "secret": "first secret"})
    with admin, user:
        check_each(KAFKA_CALLS, check)
        check_guessers()
