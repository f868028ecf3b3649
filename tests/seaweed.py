"""A real S3 server on loopback, and a proxy in front of it that can misbehave."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from harness import wait_until

KEY, SECRET, BUCKET = "test-key", "test-secret", "lake"
ENVIRONMENT = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for held in sockets:
            held.bind(("127.0.0.1", 0))
        return [held.getsockname()[1] for held in sockets]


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


@contextlib.contextmanager
def run_seaweed(folder):
    """Gives the S3 port of a SeaweedFS that checks signatures, and has one bucket."""
    identity = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [
        f"{part}.port{end}" for part in ("s3", "master", "volume", "filer") for end in ("", ".grpc")
    ]
    flags = dict(zip(names, free_ports(len(names)), strict=True)) | {
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 256,
        "volume.max": 32,
        "volume.minFreeSpace": "1MiB",
        "s3": "true",
        "s3.port.iceberg": 0,
        "s3.config": folder / "s3.json",
    }
    command = ["weed", "server", *(f"-{name}={value}" for name, value in flags.items())]
    # A new master pauses for 15 s after the first volume of several, and writes wait for it.
    environment = os.environ | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
    with (folder / "weed.log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        s3 = client(flags["s3.port"])
        wait_until(lambda: takes_writes(s3), "SeaweedFS to start", 120)
        yield flags["s3.port"]
    finally:
        process.kill()
        process.wait()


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

    do_GET = do_PUT = do_DELETE = forward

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
