"""What the tests of S3 and of space share."""

import contextlib
import os
import subprocess

import pyarrow.fs
import pytest
from botocore.exceptions import ClientError


def failure(call, **arguments):
    with pytest.raises(ClientError) as caught:
        call(**arguments)
    reply = caught.value.response
    return reply["ResponseMetadata"]["HTTPStatusCode"], reply["Error"]["Code"]


def keys_of(listing):
    return [item["Key"] for item in listing.get("Contents", [])]


def arrow_files(server, **options):
    return pyarrow.fs.S3FileSystem(
        endpoint_override=server.s3_url,
        region="us-east-1",
        access_key="any",
        secret_key="any",
        **options,
    )


def bytes_on_disk(folder):
    total = 0
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_blocks * 512
    return total


def rclone_of(server):
    """A function that runs rclone, with the server as the remote `lake:`."""
    remote = {
        "TYPE": "s3",
        "PROVIDER": "Other",
        "ENDPOINT": server.s3_url,
        "REGION": "us-east-1",
        "ACCESS_KEY_ID": "any",
        "SECRET_ACCESS_KEY": "any",
        "UPLOAD_CUTOFF": "6M",
        "COPY_CUTOFF": "6M",
    }
    settings = {f"RCLONE_CONFIG_LAKE_{name}": value for name, value in remote.items()}
    settings |= {"RCLONE_CONFIG": "", "RCLONE_RETRIES": "1", "RCLONE_LOW_LEVEL_RETRIES": "1"}
    settings |= {name: os.environ[name] for name in ("PATH", "AWS_EC2_METADATA_DISABLED")}

    def rclone(*words):
        done = subprocess.run(["rclone", *words], env=settings, capture_output=True, timeout=120)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    return rclone


def body_of(s3, **arguments):
    return s3.get_object(**arguments)["Body"].read()


def set_versioning(s3, bucket, status="Enabled"):
    s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": status})
