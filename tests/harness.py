"""Starts the real server on loopback, and connects real clients to it."""

import copy
import json
import os
import re
import subprocess
import time
from pathlib import Path

import boto3
import confluent_kafka
import requests
from confluent_kafka.admin import AdminClient
from pyiceberg.catalog import load_catalog

ROOT = Path(__file__).resolve().parent.parent
# STREAMLAKE_TEST_BINARY=build/sanitized/streamlake runs these tests under ASan and UBSan.
# Parallel workers inherit it under another name, as the server would take this one for a setting.
CHOSEN = os.environ.pop("STREAMLAKE_TEST_BINARY", "build/streamlake")
BINARY = ROOT / os.environ.setdefault("BINARY_UNDER_TEST", CHOSEN)
GENERATOR = ROOT / "build/bench/generate-logs"
FREE_PORTS = {f"{protocol}.listen": "127.0.0.1:0" for protocol in ("kafka", "http", "s3")}

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def wait_until(condition, what, seconds=60):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


def set_flags(settings):
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]


def run(*words, input=b"", stdout=subprocess.PIPE, **options):
    command = [BINARY, *map(str, words)]
    return subprocess.run(
        command, input=input, stdout=stdout, stderr=subprocess.PIPE, timeout=180, **options
    )


def problem_of(result, status=1):
    """The one line that a failed command must print."""
    lines = result.stderr.decode().splitlines()
    assert (result.returncode, len(lines)) == (status, 1), result
    return lines[0].removeprefix("streamlake: ")


def wipe(disk):
    """Empties a pool's folder. The label goes first, so that a running server adds nothing."""
    for pattern in ("label.*", "*"):
        for file in disk.glob(pattern):
            file.unlink(missing_ok=True)


def acl_of(user, words):
    """A right that starts with "deny " is denied."""
    right, resource, *name = words.removeprefix("deny ").split(" ", 2)
    acl = {"user": user, "right": right, "resource": resource}
    acl["permission"] = "deny" if words.startswith("deny ") else "allow"
    if name and name != ["*"] and name[0].endswith("*"):
        return acl | {"name": name[0][:-1], "prefix": True}
    return acl | ({"name": name[0]} if name else {})


class Server:
    """One server process. It keeps its ports when it is started again."""

    login = None  # the user and secret that its clients give
    ca_file = None  # and what they trust, if it has TLS

    def __init__(self, folder, settings=None):
        self.data_dir = Path(folder) / "data"
        self.log = Path(folder) / "server.log"
        self.settings = FREE_PORTS | (settings or {})
        self.process = None

    def start(self, *words, **popen_options):
        flags = ["--data-dir", self.data_dir, *set_flags(self.settings), *words]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [BINARY, "serve", *flags],
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                **popen_options,
            )
        with self.process.stdout as output:
            self.banner = banner = os.read(output.fileno(), 4096).decode()
        found = re.findall(r"127\.0\.0\.1:\d+", banner)
        if "nbd.listen" in self.settings and len(found) == 4:
            self.nbd = self.settings["nbd.listen"] = found.pop()
        assert len(found) == 3, f"the server did not start: {self.log.read_text()}"
        scheme = "https" if "tls.cert.file" in self.settings else "http"
        self.kafka, self.url, self.s3_url = found[0], *(f"{scheme}://{at}" for at in found[1:])
        if first_secret := re.search(r"secret=(\w+)", banner):
            self.login = ("admin", first_secret[1])
        self.settings |= dict(zip(FREE_PORTS, found, strict=True))
        return self

    def stop(self):
        if self.process is not None:
            process, self.process = self.process, None
            process.terminate()
            assert process.wait(60) == 0, self.log.read_text()

    def kill(self):
        process, self.process = self.process, None
        process.kill()
        process.wait()

    def restart(self):
        self.stop()
        self.start()

    def as_user(self, login):
        """The same server, for clients with another login."""
        other = copy.copy(self)
        other.login = login
        return other

    def add_user(self, name, *rights):
        """Each right is as in "read topic orders", "read table shop.*" or "alter cluster"."""
        secret = self.admin("POST", "users", {"user": name})["secret"]
        self.admin("POST", "acls", {"add": [acl_of(name, right) for right in rights]})
        return self.as_user((name, secret))

    def client_flags(self):
        flags = ["--server", self.url, *(["--ca-file", self.ca_file] if self.ca_file else [])]
        if self.login is None:
            return flags
        path = self.log.with_name(f"{self.login[0]}.credentials")
        path.write_text("user={}\nsecret={}\n".format(*self.login))
        return [*flags, "--credentials-file", path]

    def cli(self, *words, input=b"", check=True):
        result = run(*words, *self.client_flags(), input=input)
        assert not check or result.returncode == 0, result.stderr.decode()
        return result

    def sql(self, statement):
        """The rows, as dicts."""
        output = self.cli("sql", statement, "--format", "json").stdout
        return [json.loads(line) for line in output.split(b"\n")[:-1]]

    def http(self, method, path, **options):
        defaults = {"auth": self.login, "verify": self.ca_file, "timeout": 60}
        return requests.request(method, self.url + path, **defaults | options)

    def admin(self, method, path, body=None):
        reply = self.http(method, f"/admin/v1/{path}", json=body)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def create_topic(self, name, partitions=1, settings=None):
        body = {"name": name, "partitions": partitions, "settings": settings or {}}
        return self.admin("POST", "topics", body)

    def create_table_topic(self, name, partitions=1, settings=None):
        """A topic whose records leave the log as soon as they are converted."""
        defaults = {"table.enable": "true", "table.buffer.ms": "0"}
        return self.create_topic(name, partitions, defaults | (settings or {}))

    def describe(self, topic):
        return self.admin("GET", f"topics/{topic}")

    def await_only_parquet(self, topic):
        """Has the topic converted, and waits until nothing of it is left in the log."""

        def log_is_empty():
            described = self.describe(topic)
            self.admin("GET", "tables/" + described["table"].replace(".", "/"))
            return all(part["log_start"] == part["end"] for part in described["offsets"])

        wait_until(log_is_empty, f"the log of {topic} to be freed")

    def producer(self, **options):
        """Underscores in the options' names stand for dots."""
        return confluent_kafka.Producer(self._client_options(options))

    def consumer(self, **options):
        defaults = {"group_id": "test", "check_crcs": True, "auto_offset_reset": "earliest"}
        return confluent_kafka.Consumer(self._client_options(defaults | options))

    def admin_client(self):
        return AdminClient(self._client_options({}))

    def _client_options(self, options):
        dotted = {
            name if name.endswith("_cb") else name.replace("_", "."): value
            for name, value in options.items()
        }
        common = {"bootstrap.servers": self.kafka, "enable.metrics.push": False}
        if self.ca_file:
            common |= {"security.protocol": "SSL", "ssl.ca.location": self.ca_file}
        if self.login:
            common |= {
                "security.protocol": "SASL_SSL" if self.ca_file else "SASL_PLAINTEXT",
                "sasl.mechanism": "SCRAM-SHA-256",
                "sasl.username": self.login[0],
                "sasl.password": self.login[1],
            }
        return common | dotted

    def read_all(self, topic):
        """Every message from the start to the end, by partition and then offset."""
        offsets = self.describe(topic)["offsets"]
        consumer = self.consumer(enable_auto_commit=False, fetch_wait_max_ms=20)
        consumer.assign(
            [confluent_kafka.TopicPartition(topic, p["partition"], p["start"]) for p in offsets]
        )
        expected = sum(part["end"] - part["start"] for part in offsets)
        messages = []

        def has_all():
            messages.extend(consumer.consume(min(expected - len(messages), 100000) or 1, 0.1))
            assert not any(message.error() for message in messages)
            return len(messages) >= expected

        try:
            wait_until(has_all, f"{expected} records of {topic}")
        finally:
            consumer.close()
        return sorted(messages, key=lambda message: message.partition())

    def catalog(self):
        """Only the URL is given: the catalog hands out the loopback S3 endpoint and keys."""
        options = {"ssl": {"cabundle": self.ca_file}} if self.ca_file else {}
        if self.login:
            options["credential"] = ":".join(self.login)
            options["oauth2-server-uri"] = f"{self.url}/v1/oauth/tokens"
        return load_catalog("streamlake", type="rest", uri=self.url, **options)

    def s3(self, keys=None, **options):
        """`keys` are the key, its secret and a session token; by default the login's own."""
        if keys is None and self.login:
            keys = self.login[0], self.admin("GET", "self")["s3_secret"], None
        key, secret, token = keys or ("any", "any", None)
        return boto3.client(
            "s3",
            endpoint_url=self.s3_url,
            region_name="us-east-1",
            aws_access_key_id=key,
            aws_secret_access_key=secret,
            aws_session_token=token,
            verify=self.ca_file,
            **options,
        )
