"""Java's clients with authentication on. A table is used past the end of its first credentials."""

import os
import subprocess
from pathlib import Path

import pytest

from certificates import make_certificates
from harness import Server
from jvm import java_command


# Without TLS, the AWS SDK signs each chunk of what it uploads.
@pytest.mark.parametrize("has_tls", [True, False], ids=["TLS", "signed chunks"])
def test_java_logs_in_and_renews_its_credentials(tmp_path, has_tls):
    settings = {"auth.enable": "true", "auth.token.lifetime.ms": 6000}
    server = Server(tmp_path, settings | {"group.initial.rebalance.delay.ms": 0})
    flags = []
    if has_tls:
        server.settings |= make_certificates(tmp_path)
        server.ca_file, store = server.settings["tls.ca.file"], tmp_path / "trusted"
        keytool = [f"{os.environ['JAVA_HOME']}/bin/keytool", "-importcert", "-noprompt"]
        keytool += ["-file", server.ca_file, "-keystore", store, "-storepass", "public"]
        subprocess.run(keytool, check=True, capture_output=True)
        flags = [f"-Djavax.net.ssl.trustStore={store}", "-Djavax.net.ssl.trustStorePassword=public"]
    server.start()
    try:
        ann = server.add_user("ann", "all table shop.*")
        given = {"catalog": server.url, "credential": ":".join(ann.login)}
        given |= {"kafka": server.kafka, "secret": server.login[1]} if has_tls else {}
        (tmp_path / "given").write_text("".join(f"{key}={given[key]}\n" for key in given))
        source = Path(__file__).with_name("SecureClients.java")
        command = [*java_command("iceberg kafka", tmp_path, flags), source, tmp_path / "given"]
        # The catalog hands out the S3 endpoint. Should it ever not, requests fail on our HTTP port.
        environment = os.environ | {"AWS_ENDPOINT_URL": server.url}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr[-6000:]
    finally:
        server.stop()
