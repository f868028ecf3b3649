"""Users, their secrets and tokens, the audit log, and web pages while authentication is off."""

import hashlib
import json
import time

import pytest

from harness import problem_of, run
from s3_tools import failure

TOKENS = "/v1/oauth/tokens"
EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"


@pytest.fixture
def admin(start_server):
    return start_server({"auth.enable": "true"})


def objects(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def with_token(server, token, method="GET", path="/admin/v1/self", **options):
    headers = {"Authorization": f"Bearer {token}"}
    return server.http(method, path, headers=headers, auth=None, **options)


def test_the_first_secret_is_shown_once_and_a_file_can_replace_it(admin, tmp_path):
    assert "shown only once" in admin.banner
    admin.restart()
    assert "secret=" not in admin.banner
    assert admin.admin("GET", "self")["admin"]
    (tmp_path / "secret").write_text("chosen by the operator\n")
    admin.settings["auth.admin.secret.file"] = tmp_path / "secret"
    admin.restart()
    assert admin.http("GET", "/admin/v1/self").status_code == 401
    admin.login = ("admin", "chosen by the operator")
    s3_secret = admin.admin("GET", "self")["s3_secret"]
    admin.restart()
    assert admin.admin("GET", "self")["s3_secret"] == s3_secret
    assert "secret=" not in admin.banner


def test_users_can_be_prepared_before_authentication_is_on(server):
    ann = server.add_user("ann", "describe cluster")
    server.settings["auth.enable"] = "true"
    server.restart()
    assert server.login[0] == "admin"
    assert ann.admin("GET", "status")["status"] == "ok"


def test_user_and_acl_commands(admin, tmp_path):
    def cli(words):
        return objects(admin.cli(*words.split(), "--format", "json"))

    (made,) = cli("user create ann")
    ann = admin.as_user(("ann", made["secret"]))
    assert objects(ann.cli("user", "self", "--format", "json"))[0]["s3_secret"] == made["s3_secret"]
    saved = tmp_path / "bob"
    assert "secret" not in cli(f"user create bob --admin --save {saved}")[0]
    assert saved.stat().st_mode & 0o777 == 0o600
    assert run("user", "list", "--server", admin.url, "--credentials-file", saved).returncode == 0
    assert [(it["user"], it["admin"]) for it in cli("user list")] == [
        ("admin", True),
        ("ann", False),
        ("bob", True),
    ]

    for name in ("logs-a", "logs-secret", "other"):
        admin.create_topic(name)
    assert len(cli("acl add ann read,write --topic logs-* --table events")) == 4
    cli("acl add * all --topic logs-secret --deny")
    cli("acl add ann read --topic other --host 192.0.2.1")
    assert [it["name"] for it in ann.admin("GET", "topics")["topics"]] == ["logs-a"]
    cli("acl add ann read --topic other --host 127.0.0.1")
    assert len(ann.admin("GET", "topics")["topics"]) == 2
    cli("acl remove ann write --topic logs-* --table default.events")
    assert len(cli("acl list --user ann")) == 5 and len(cli("acl list --user bob")) == 1

    cli("user delete bob")
    for words, cause in {
        "user create ann": "already exists",
        "user create a/b": "a user's name",
        f"user create cy --save {saved}": "File exists",
        "user delete admin": "the last administrator",
        "user alter admin --admin false": "the last administrator",
        "acl add nobody read --topic t": "no user nobody",
        "acl add ann peek --topic t": "a right is",
        "acl remove ann alter --topic t": "no such ACL",
    }.items():
        assert cause in problem_of(admin.cli(*words.split(), check=False)), words
    assert "needs a resource" in problem_of(admin.cli("acl", "add", "ann", "read", check=False), 2)
    assert "ann may not" in problem_of(ann.cli("user", "list", check=False))
    assert "--credentials-file" in problem_of(admin.as_user(None).cli("status", check=False))

    cli("user alter ann --new-secret")
    assert problem_of(ann.cli("status", check=False)) == "wrong user or secret"
    cli("user delete ann")
    assert [acl["user"] for acl in cli("acl list")] == ["*"]


def test_tokens(admin):
    ann = admin.add_user("ann")
    form = {"grant_type": "client_credentials", "client_id": "ann", "client_secret": ann.login[1]}
    granted = admin.http("POST", TOKENS, data=form, auth=None).json()
    token = granted["access_token"]
    assert granted["expires_in"] == 3600
    assert with_token(admin, token).json().keys() == {"user", "admin", "mechanisms"}
    renewed = with_token(admin, token, "POST", TOKENS, data={"grant_type": EXCHANGE}).json()
    assert with_token(admin, renewed["access_token"]).json()["user"] == "ann"

    wrong = admin.http("POST", TOKENS, data=form | {"client_secret": "wrong"}, auth=None)
    assert (wrong.status_code, wrong.json()["error"]) == (401, "invalid_client")
    for at in range(0, len(token), 7):
        forged = token[:at] + "01"[token[at] == "0"] + token[at + 1 :]
        assert with_token(admin, forged).status_code == 401
    admin.create_table_topic("t")
    config = admin.http("GET", "/v1/namespaces/default/tables/t").json()["config"]
    assert with_token(admin, config["s3.session-token"]).status_code == 401

    s3 = ann.s3()
    admin.admin("PATCH", "users/ann", {"secret": True})
    assert with_token(admin, token).status_code == 401
    assert failure(s3.list_buckets) == (403, "SignatureDoesNotMatch")
    admin.admin("DELETE", "users/ann")
    admin.admin("POST", "users", {"user": "ann", "secret": ann.login[1]})
    assert with_token(admin, token).status_code == 401


def test_a_secret_that_is_replaced_through_kafka_ends_everywhere(admin, connect):
    def set_secret(mechanism, secret):
        salted = hashlib.pbkdf2_hmac(f"sha{256 * mechanism}", secret.encode(), b"salt", 4096)
        change = {"name": "ann", "mechanism": mechanism, "iterations": 4096, "salt": b"salt"}
        changes = [change | {"salted_password": salted}]
        answer = connect(admin).call("alter_user_scram_credentials", 0, upsertions=changes)
        assert answer.users[0].error == 0

    def works(secret):
        return admin.http("GET", "/v1/config", auth=("ann", secret)).ok

    first = admin.add_user("ann").login[1]
    set_secret(2, "second")
    assert works("second") and not works(first)
    # As in Kafka, those that it set itself stand side by side.
    set_secret(1, "third")
    assert works("second") and works("third")


def test_the_audit_log_has_denials_and_changes_and_no_file_has_a_secret(admin, connect):
    ann = admin.add_user("ann", "create topic a")
    s3_secret = ann.admin("GET", "self")["s3_secret"]
    ann.create_topic("a")
    admin.add_user("bob", "create cluster").create_topic("c")
    schema = admin.http("POST", "/registry/subjects/s/versions", json={"schema": '"int"'}).json()[
        "id"
    ]
    assert ann.http("GET", f"/registry/schemas/ids/{schema}").json()["error_code"] == 40301
    form = {"grant_type": "client_credentials"}
    token = ann.http("POST", TOKENS, data=form).json()["access_token"]
    assert with_token(admin, token, "POST", TOKENS, data=form).status_code == 401
    assert connect(ann).produce("b\nforged", b"").error == 29
    assert failure(ann.s3().create_bucket, Bucket="mine")[0] == 403
    # The secret, typed where the name belongs.
    assert admin.http("GET", "/v1/config", auth=ann.login[::-1]).status_code == 401
    assert connect(admin.as_user(None)).log_in("ann", ann.login[1] + "x") == 58
    admin.stop()

    events = [json.loads(line) for line in (admin.data_dir / "audit.log").read_text().splitlines()]
    seen = [(it["event"], it.get("user"), it.get("what") or it.get("name")) for it in events]
    assert [it for it in seen if it[2] != "act as an administrator"] == [
        ("user-created", None, "admin"),
        ("user-created", "admin", "ann"),
        ("acl-added", "admin", None),
        ("allowed", "ann", "create topic a"),
        ("user-created", "admin", "bob"),
        ("acl-added", "admin", None),
        ("allowed", "bob", "create topic c"),
        ("denied", "ann", f"read a subject of schema {schema}"),
        ("login-failed", "ann", "a new token needs the client's secret"),
        ("denied", "ann", "write topic b\nforged"),
        ("denied", "ann", "create object mine/"),
        ("login-failed", None, "wrong user or secret"),
        ("login-failed", "ann", "wrong user or secret"),
    ]
    assert events[-1]["host"] == "127.0.0.1" and events[-1]["call"] == "SaslAuthenticate"
    assert events[-1]["time"].startswith(time.strftime("%Y-", time.gmtime()))
    for path in [admin.log, *admin.data_dir.rglob("*")]:
        if path.is_file():
            stored = path.read_bytes()
            assert not any(s.encode() in stored for s in (ann.login[1], admin.login[1], s3_secret))


def test_a_login_is_short_and_small(admin, connect):
    stranger = admin.as_user(None)
    assert stranger.http("POST", TOKENS, data=bytes(17000)).status_code == 413
    client = connect(stranger)
    answer = client.call("sasl_handshake", 1, mechanism="GSSAPI")
    assert (answer.error, answer.mechanisms) == (33, ["SCRAM-SHA-256", "SCRAM-SHA-512", "PLAIN"])
    assert client.read_frame() is None
    client = connect(stranger)
    assert client.call("sasl_authenticate", 2).error == 34
    client.socket.sendall((1 << 20).to_bytes(4))
    assert client.read_frame() is None
    for token in (b"", b"\0admin", b"ann\0admin\0" + admin.login[1].encode()):
        client = connect(stranger)
        client.call("sasl_handshake", 1, mechanism="PLAIN")
        assert client.call("sasl_authenticate", 2, token=token).error == 58
    assert connect(admin).call("sasl_handshake", 1, mechanism="PLAIN").error == 34


def test_an_object_is_not_run_as_a_page(server):
    page = {"Bucket": "warehouse", "Key": "page.html"}
    server.s3().put_object(**page, Body=b"<p>", ContentType="text/html")
    headers = server.s3().get_object(**page)["ResponseMetadata"]["HTTPHeaders"]
    assert headers["content-security-policy"] == "sandbox"
    assert headers["x-content-type-options"] == "nosniff"


def test_web_pages_are_kept_out_while_authentication_is_off(start_server):
    server = start_server({"http.allowed.hosts": "lake.example"})
    s3 = server.as_user(None)
    s3.url = server.s3_url
    for port, path in ((server, "/admin/v1/topics"), (server, "/v1/config"), (s3, "/")):
        for headers, status in [
            ({"Host": "rebound.example:8181"}, 403),
            ({"Host": "127.0.0.1.rebound.example"}, 403),
            ({"Origin": "http://page.example"}, 403),
            ({"Origin": "http://127.0.0.1:1"}, 403),
            ({"Origin": "null"}, 403),
            ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"}, 403),
            ({"Origin": port.url}, 200),
            ({"Host": "localhost:1"}, 200),
            ({"Host": "[::1]:1"}, 200),
            ({"Host": "streamlake"}, 200),
            ({"Host": "lake.data.svc.cluster.local"}, 200),
            ({"Host": "LAKE.example:80"}, 200),
        ]:
            assert port.http("GET", path, headers=headers).status_code == status, (path, headers)
