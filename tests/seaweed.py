"""A real S3 server on loopback, and a proxy in front of it that can misbehave."""

import collections
import contextlib
import http.client
import json
import os
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import requests
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from harness import wait_until
from postgres import end_with_parent, free_ports

KEY, SECRET, BUCKET = "test-key", "test-secret", "lake"
ENVIRONMENT = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}


def client(port):
    return boto3.client(
        "s3",
        endpoint_url=f"http://127.0.0.1:{port}",
        region_name="us-east-1",
        aws_access_key_id=KEY,
        aws_secret_access_key=SECRET,
        config=Config(retries={"max_attempts": 0}),
    )


def takes_writes(s3):
    try:
        if not s3.list_buckets()["Buckets"]:
            s3.create_bucket(Bucket=BUCKET)
        for key in ("ready", "steady"):
            s3.put_object(Bucket=BUCKET, Key=key, Body=bytes(1 << 20))
    except (BotoCoreError, ClientError):
        return False
    return True


def disk(prefix, port):
    """A value for `pool.hot.disks`."""
    return f"s3://{BUCKET}/{prefix}?endpoint=http://127.0.0.1:{port}&region=us-east-1"


class Seaweed:
    """Checks signatures, and has one bucket. It keeps its ports when it is started again."""

    def __init__(self, folder, ports=None):
        parts = ("s3", "master", "volume", "filer")
        names = [f"{part}.port{end}" for part in parts for end in ("", ".grpc")]
        names.append("metricsPort")
        self.ports = dict(zip(names, ports or free_ports(len(names)), strict=True))
        self.folder, self.port, self.process = folder, self.ports["s3.port"], None

    def __enter__(self):
        identity = {
            "name": "test",
            "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        self.folder.mkdir(exist_ok=True)
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()

    def start(self):
        flags = self.ports | {
            "dir": self.folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 64,
            "volume.minFreeSpace": "1MiB",
            "s3": "true",
            "s3.port.iceberg": 0,
            "s3.config": self.folder / "s3.json",
        }
        command = ["weed", "server", *(f"-{name}={value}" for name, value in flags.items())]
        # A new master pauses for 15 s after the first volume of several, and writes wait for it.
        environment = os.environ | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        with (self.folder / "weed.log").open("a") as log:
            self.process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=environment,
                stdout=log,
                stderr=log,
                process_group=0,
                preexec_fn=end_with_parent,
            )
        s3 = client(self.port)
        wait_until(lambda: takes_writes(s3), "SeaweedFS to start", 120)
        return self

    def kill(self):
        if self.process is not None:
            process, self.process = self.process, None
            process.kill()
            process.wait()

    def request_counts(self):
        """Of the S3 requests since it started, by kind."""
        page = requests.get(f"http://127.0.0.1:{self.ports['metricsPort']}/metrics", timeout=60)
        counts = collections.Counter()
        pattern = r'^SeaweedFS_s3_request_total{.*type="(\w+)".*} (\S+)$'
        for kind, count in re.findall(pattern, page.text, re.MULTILINE):
            counts[kind] += int(float(count))
        return counts

    def objects(self, prefix):
        """Their sizes, by key."""
        listing = client(self.port).get_paginator("list_objects_v2")
        pages = listing.paginate(Bucket=BUCKET, Prefix=prefix)
        return {item["Key"]: item["Size"] for page in pages for item in page.get("Contents", [])}


class Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.choose_fault(self.command, self.path)
        self.server.faults_seen.add(fault)
        if fault == "stall":
            self.rfile.read()  # until the client gives up
        if fault == "busy":
            self.answer(503, {}, b"<Error><Code>SlowDown</Code></Error>")
        if fault in ("stall", "busy", "drop"):
            self.close_connection = True
            return
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self.server.target)
        ) as store:
            store.request(self.command, self.path, body, dict(self.headers))
            reply = store.getresponse()
            contents = reply.read()
        if fault == "lose reply":
            self.close_connection = True
        else:
            self.answer(reply.status, {"Content-Range": reply.getheader("Content-Range")}, contents)

    def answer(self, status, headers, body):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_POST = do_DELETE = forward

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def run_proxy(target):
    """Set the result's `choose_fault` to a function of the method and the path."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Forwarder) as proxy:
        proxy.target, proxy.faults_seen = target, set()
        proxy.choose_fault = lambda *_: None
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield proxy
        proxy.shutdown()
