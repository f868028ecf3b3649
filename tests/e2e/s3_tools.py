"""What the tests of S3 and of space share."""

import contextlib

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
