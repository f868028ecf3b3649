"""Logins and rights across the nodes of a cluster, with TLS between them."""

import wire
from certificates import make_certificates
from cluster import Cluster, Services
from harness import acl_of, wait_until
from s3_tools import failure


def test_every_node_knows_the_users_and_their_tokens(tmp_path):
    (tmp_path / "secret").write_text("the cluster's secret")
    settings = {"auth.enable": "true", "auth.admin.secret.file": tmp_path / "secret"}
    settings |= make_certificates(tmp_path)
    with Services(tmp_path) as services, Cluster(services, tmp_path, settings, False) as cluster:
        one, other = cluster.add_nodes(2)
        for node in (one, other):
            node.login, node.ca_file = ("admin", "the cluster's secret"), settings["tls.ca.file"]
        cluster.await_serving()

        # Some of these tables are at home on the other node, which must know of each right at once.
        ann = one.add_user("ann")
        for name in "abcdefgh":
            one.create_table_topic(name)
            one.admin("POST", "acls", {"add": [acl_of("ann", f"read table default.{name}")]})
            loaded = ann.http("GET", f"/v1/namespaces/default/tables/{name}")
            assert loaded.status_code == 200, loaded.text

        form = {"grant_type": "client_credentials"}
        token = ann.http("POST", "/v1/oauth/tokens", data=form).json()["access_token"]
        bearer = {"headers": {"Authorization": f"Bearer {token}"}, "auth": None}
        path = "/admin/v1/tables/default/h"
        wait_until(lambda: other.http("GET", path, **bearer).ok, "the right to arrive")
        config, location = loaded.json()["config"], loaded.json()["metadata-location"]
        keys = [
            config[f"s3.{it}"] for it in ("access-key-id", "secret-access-key", "session-token")
        ]
        file = {"Bucket": "warehouse", "Key": location.removeprefix("s3://warehouse/")}
        for node in (one, other):
            assert node.s3(keys).get_object(**file)["Body"].read(1) == b"{"

        with wire.Connection(other.as_user(ann.login)) as client:
            assert client.fetch("a", 0)[0].error == 29
            one.admin("DELETE", "users/ann")
            wait_until(lambda: not other.http("GET", "/v1/config", **bearer).ok, "the deletion")
            assert failure(other.s3(keys).get_object, **file)[0] == 403
            client.send("metadata", 1)
            assert client.read_frame() is None
