"""The write side of S3, through boto3 and bare HTTP."""

import base64
import hashlib
import random
import socket
import uuid
import zlib
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
import requests
from botocore.exceptions import ClientError

from harness import Server
from s3_tools import failure, keys_of

MIB = 1 << 20
DATA = random.Random(1).randbytes(11 * MIB)
PARTS = [DATA[: 5 * MIB + 1], DATA[5 * MIB + 1 : -7], DATA[-7:]]


def reflected_crc(polynomial, size):
    def crc(data):
        value = ones = (1 << 8 * size) - 1
        for byte in data:
            value ^= byte
            for _ in range(8):
                value = value >> 1 ^ (polynomial if value & 1 else 0)
        return (value ^ ones).to_bytes(size)

    return crc


SUMS = {
    "CRC32": lambda data: zlib.crc32(data).to_bytes(4),
    "CRC32C": reflected_crc(0x82F63B78, 4),
    "CRC64NVME": reflected_crc(0x9A6C9329AC4BC9B5, 8),
    "SHA1": lambda data: hashlib.sha1(data).digest(),
    "SHA256": lambda data: hashlib.sha256(data).digest(),
}


def b64(data):
    return base64.b64encode(data).decode()


def etag_of(data):
    return f'"{hashlib.md5(data).hexdigest()}"'


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("s3")).start()
    yield server
    server.stop()


@pytest.fixture(scope="module")
def s3(lake):
    return lake.s3()


@pytest.fixture
def bucket(s3):
    bucket = {"Bucket": uuid.uuid4().hex}
    s3.create_bucket(**bucket)
    return bucket


@pytest.fixture
def key(bucket):
    return bucket | {"Key": "k"}


@pytest.fixture
def url(lake, key):
    return f"{lake.s3_url}/{key['Bucket']}/k"


def read(s3, key, **options):
    return s3.get_object(**key, **options)["Body"].read()


def code_of(reply):
    return reply.text.partition("<Code>")[2].partition("</Code>")[0]


def start_upload(s3, key, **options):
    return key | {"UploadId": s3.create_multipart_upload(**key, **options)["UploadId"]}


def send_part(s3, upload, number, body, **options):
    reply = s3.upload_part(**upload, PartNumber=number, Body=body, **options)
    wanted = (name for name in reply if name == "ETag" or name.startswith("Checksum"))
    return {"PartNumber": number} | {name: reply[name] for name in wanted}


def complete(s3, upload, parts, **options):
    return s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts}, **options)


def test_buckets(s3, bucket, key):
    names = [found["Name"] for found in s3.list_buckets()["Buckets"]]
    assert names == sorted(names) and {bucket["Bucket"], "warehouse"} <= set(names)
    pages = s3.get_paginator("list_buckets").paginate(PaginationConfig={"PageSize": 1})
    assert [found["Name"] for page in pages for found in page["Buckets"]] == names
    assert "Status" not in s3.get_bucket_versioning(**bucket)
    for taken in (bucket["Bucket"], "warehouse"):
        assert failure(s3.create_bucket, Bucket=taken) == (409, "BucketAlreadyOwnedByYou")
    for bad in ("ab", "Upper", "a_b", "-ab", "a" * 64):
        assert failure(s3.create_bucket, Bucket=bad) == (400, "InvalidBucketName")
    assert failure(s3.delete_bucket, Bucket="warehouse") == (403, "AccessDenied")

    s3.put_object(**key)
    start_upload(s3, key)
    assert failure(s3.delete_bucket, **bucket) == (409, "BucketNotEmpty")
    s3.delete_object(**key)
    s3.delete_bucket(**bucket)
    assert failure(s3.delete_bucket, **bucket) == (404, "NoSuchBucket")
    assert failure(s3.put_object, **key, Body=DATA) == (404, "NoSuchBucket")
    s3.create_bucket(**bucket)
    assert "Uploads" not in s3.list_multipart_uploads(**bucket)


def test_put_overwrite_and_delete(s3, key):
    for size in (0, 1, 65535, 65536, 65537, 4 * MIB, len(DATA), 0):
        body = DATA[:size]
        assert s3.put_object(**key, Body=body)["ETag"] == etag_of(body)
        assert read(s3, key) == body
    for _ in range(2):
        assert s3.delete_object(**key)["ResponseMetadata"]["HTTPStatusCode"] == 204
    assert failure(s3.get_object, **key) == (404, "NoSuchKey")


def test_odd_keys(s3, bucket, url):
    keys = ["a=1/b c+d%2F", "dir/", "/lead", "a//b", "é😀", "<&\"'>", "?#", "new\nline", " pad "]
    keys += ["k" * 1024, "k" * 1023, "k" * 600 + "/x"]
    for name in [*keys, "\x01"]:
        s3.put_object(**bucket, Key=name, Body=name)
        assert read(s3, bucket, Key=name) == name.encode()
    for call in ("list_objects", "list_objects_v2"):
        pages = s3.get_paginator(call).paginate(**bucket, MaxKeys=1)
        assert [name for page in pages for name in keys_of(page)] == sorted([*keys, "\x01"])
    reply = s3.delete_objects(**bucket, Delete={"Objects": [{"Key": name} for name in keys]})
    assert [deleted["Key"] for deleted in reply["Deleted"]] == keys
    assert keys_of(s3.list_objects_v2(**bucket)) == ["\x01"]
    assert failure(s3.put_object, **bucket, Key="k" * 1025) == (400, "KeyTooLongError")
    for ending in ("%00", "%ff"):
        assert code_of(requests.put(url + ending, b"x", timeout=60)) == "InvalidArgument"


def test_metadata_and_tags(s3, key):
    stored = {
        "ContentType": "text/csv",
        "ContentEncoding": "gzip, br",
        "CacheControl": "no-cache",
        "ContentDisposition": 'attachment; filename="a b"',
        "Metadata": {"mtime": "1.5", "long": "%s" * 900, "empty": ""},
    }
    s3.put_object(**key, Body=b"x", Tagging="a+b=c%26d&e=", **stored)
    assert s3.get_object_tagging(**key)["TagSet"] == [
        {"Key": "a b", "Value": "c&d"},
        {"Key": "e", "Value": ""},
    ]
    tags = [{"Key": "<é>", "Value": "1"}]
    s3.put_object_tagging(**key, Tagging={"TagSet": tags})
    assert s3.get_object_tagging(**key)["TagSet"] == tags
    assert failure(s3.put_object_tagging, **key, Tagging={"TagSet": tags * 2})[1] == "InvalidTag"
    s3.delete_object_tagging(**key)
    assert s3.get_object_tagging(**key)["TagSet"] == []
    head = s3.head_object(**key)
    assert {name: head[name] for name in stored} == stored and head["ETag"] == etag_of(b"x")
    assert s3.get_object(**key, ResponseContentType="a/b")["ContentType"] == "a/b"
    assert failure(s3.put_object, **key, Metadata={"a": "x" * 9000}) == (400, "MetadataTooLarge")


def test_what_is_not_supported_changes_nothing(s3, key, url):
    s3.put_object(**key, Body=b"kept")
    for call, options in [
        (s3.put_object_acl, {"ACL": "private"}),
        (s3.put_object, {"ServerSideEncryption": "AES256"}),
        (s3.put_object, {"WriteOffsetBytes": 4}),
    ]:
        assert failure(call, **key, **options) == (501, "NotImplemented")
    assert failure(s3.put_object, **key, ObjectLockLegalHoldStatus="ON") == (400, "InvalidRequest")
    assert failure(s3.delete_object, **key, VersionId="7") == (400, "InvalidArgument")
    assert requests.put(url + "?partNumber=1", b"x", timeout=60).status_code == 501
    from_a_page = {"Origin": "http://127.0.0.1"}
    body = b"<Delete><Object><Key>k</Key></Object></Delete>"
    reply = requests.post(url[:-2] + "?delete", body, headers=from_a_page, timeout=60)
    assert code_of(reply) == "AccessDenied"
    assert read(s3, key) == b"kept"


@pytest.mark.parametrize("algorithm", SUMS)
def test_checksums(s3, key, algorithm):
    name, body = f"Checksum{algorithm}", DATA[:3000]
    right = b64(SUMS[algorithm](body))
    assert s3.put_object(**key, Body=body, **{name: right})[name] == right
    assert s3.head_object(**key, ChecksumMode="ENABLED")[name] == right
    assert name not in s3.get_object(**key, ChecksumMode="ENABLED", Range="bytes=0-1")
    copy = key | {"Key": "copy"}
    s3.put_object(**copy, Body=body, ChecksumAlgorithm="SHA1")
    reply = s3.copy_object(**copy, CopySource=copy, ChecksumAlgorithm=algorithm)
    assert reply["CopyObjectResult"][name] == right


def test_a_body_that_fails_its_digest_is_not_stored(s3, key, url):
    wrong = [({f"x-amz-checksum-{name}": b64(of(b"y"))}, "BadDigest") for name, of in SUMS.items()]
    for headers, code in [
        *wrong,
        ({"Content-MD5": b64(bytes(16))}, "BadDigest"),
        ({"Content-MD5": "short"}, "InvalidDigest"),
        ({"x-amz-content-sha256": "0" * 64}, "XAmzContentSHA256Mismatch"),
        ({"x-amz-checksum-crc32": "=" * 8}, "BadDigest"),
        ({"x-amz-checksum-other": "AAAA"}, "NotImplemented"),
        (wrong[0][0] | wrong[1][0], "InvalidRequest"),
    ]:
        assert code_of(requests.put(url, b"x", headers=headers, timeout=60)) == code
    assert failure(s3.get_object, **key) == (404, "NoSuchKey")


def framed(body, chunk_bytes, signed, trailer):
    signature = b";chunk-signature=" + b"0" * 64 if signed else b""
    chunks = [body[at : at + chunk_bytes] for at in range(0, len(body), chunk_bytes)]
    out = b"".join(b"%x%s\r\n%s\r\n" % (len(chunk), signature, chunk) for chunk in chunks)
    out += b"0%s\r\n" % signature
    headers = {"Content-Encoding": "aws-chunked", "x-amz-decoded-content-length": str(len(body))}
    form = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD" if signed else "STREAMING-UNSIGNED-PAYLOAD"
    if trailer:
        headers["x-amz-trailer"] = "x-amz-checksum-crc32"
        out += f"x-amz-checksum-crc32:{b64(SUMS['CRC32'](body))}\r\n".encode()
        out += b"x-amz-trailer-signature:" + b"0" * 64 + b"\r\n" if signed else b""
    return out + b"\r\n", headers | {"x-amz-content-sha256": form + "-TRAILER" * trailer}


@pytest.mark.parametrize(("signed", "trailer"), [(True, False), (True, True), (False, True)])
def test_aws_chunked_bodies(s3, key, url, signed, trailer):
    for body, chunk_bytes, step in [(b"", 1, 1), (b"0\r\n\r\n" * 9, 7, 1), (DATA, 65536, 99991)]:
        wire, headers = framed(body, chunk_bytes, signed, trailer)
        for sent in (wire, (wire[at : at + step] for at in range(0, len(wire), step))):
            s3.delete_object(**key)
            assert requests.put(url, sent, headers=headers, timeout=60).status_code == 200
            reply = s3.get_object(**key)
            assert reply["Body"].read() == body and "ContentEncoding" not in reply


def test_a_damaged_aws_chunked_body_is_refused(s3, key, url):
    wire, headers = framed(b"payload" * 3, 8, False, True)
    cut = [wire[:end] for end in range(wire.index(b"=="))]
    garbled = [wire.replace(b"8", size, 1) for size in (b"7", b"9", b"-8", b"f" * 20, b"0" * 9000)]
    for bad in [*cut, *garbled, wire.replace(b"pay", b"day")]:
        assert requests.put(url, bad, headers=headers, timeout=60).status_code == 400, bad
    for size, code in [(20, "IncompleteBody"), (-1, "InvalidArgument")]:
        stated = headers | {"x-amz-decoded-content-length": str(size)}
        assert code_of(requests.put(url, wire, headers=stated, timeout=60)) == code
    assert failure(s3.get_object, **key) == (404, "NoSuchKey")


def test_a_body_that_stops_or_is_too_large_stores_nothing(s3, key, url):
    address = urlsplit(url)
    for size, answer in [(10 * MIB, b""), (6 << 30, b"HTTP/1.1 400")]:
        with socket.create_connection((address.hostname, address.port), timeout=60) as client:
            head = f"PUT {address.path} HTTP/1.1\r\nHost: x\r\nContent-Length: {size}\r\n\r\n"
            client.sendall(head.encode() + (b"" if answer else DATA[: 5 * MIB]))
            client.shutdown(socket.SHUT_WR)
            assert client.recv(12) == answer
    assert failure(s3.get_object, **key) == (404, "NoSuchKey")


def test_conditional_writes(s3, key):
    refused = (412, "PreconditionFailed")
    assert failure(s3.put_object, **key, IfMatch=etag_of(b"")) == (404, "NoSuchKey")
    etag = s3.put_object(**key, Body=b"1", IfNoneMatch="*")["ETag"]
    upload = start_upload(s3, key)
    parts = {"Parts": [send_part(s3, upload, 1, b"2")]}
    for condition in ({"IfNoneMatch": "*"}, {"IfMatch": '"other"'}):
        assert failure(s3.put_object, **key, Body=DATA, **condition) == refused
        call = s3.complete_multipart_upload
        assert failure(call, **upload, MultipartUpload=parts, **condition) == refused
    assert failure(s3.delete_object, **key, IfMatch='"other"') == refused
    assert read(s3, key) == b"1"
    etag = complete(s3, upload, parts["Parts"], IfMatch=etag)["ETag"]
    s3.delete_object(**key, IfMatch=etag)


def test_racing_writers_lose_no_update(s3, key):
    s3.put_object(**key, Body=b"0")

    def add_one(_):
        while True:
            seen = s3.get_object(**key)
            try:
                return s3.put_object(
                    **key, Body=str(int(seen["Body"].read()) + 1), IfMatch=seen["ETag"]
                )
            except ClientError as error:
                assert error.response["Error"]["Code"] == "PreconditionFailed"

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(add_one, range(30)))
    assert read(s3, key) == b"30"


def test_copies(s3, bucket):
    source = bucket | {"Key": "a b+%/é"}
    copy = {"Bucket": "warehouse", "Key": "copy"}
    s3.put_object(**source, Body=DATA, Metadata={"a": "1"}, Tagging="t=1")
    assert s3.copy_object(**copy, CopySource=source)["CopyObjectResult"]["ETag"] == etag_of(DATA)
    s3.copy_object(**source, CopySource=source, Metadata={"b": "2"}, MetadataDirective="REPLACE")
    assert s3.head_object(**source)["Metadata"] == {"b": "2"}
    for condition in ({"CopySourceIfMatch": '"x"'}, {"CopySourceIfNoneMatch": etag_of(DATA)}):
        assert failure(s3.copy_object, **copy, CopySource=source, **condition)[0] == 412
    s3.delete_object(**source)
    reply = s3.get_object(**copy)
    assert (reply["Body"].read(), reply["Metadata"], reply["TagCount"]) == (DATA, {"a": "1"}, 1)
    assert failure(s3.copy_object, **copy, CopySource=source) == (404, "NoSuchKey")
    assert failure(s3.copy_object, **copy, CopySource="none/k") == (404, "NoSuchBucket")


def test_batch_delete(s3, bucket, url):
    for name in "abc":
        s3.put_object(**bucket, Key=name)
    listed = [{"Key": "a"}, {"Key": "a"}, {"Key": "b", "ETag": '"other"'}, {"Key": "k" * 2000}]
    reply = s3.delete_objects(**bucket, Delete={"Objects": listed, "Quiet": True})
    assert [(e["Key"], e["Code"]) for e in reply["Errors"]] == [("b", "PreconditionFailed")]
    assert "Deleted" not in reply
    too_many = {"Objects": [{"Key": "c"}] * 1001}
    assert failure(s3.delete_objects, **bucket, Delete=too_many) == (400, "MalformedXML")
    item = "<Object><Key>c</Key></Object>"
    for bad in (
        "",
        f"<Delete>{item}",
        f"<Other>{item}</Other>",
        f"<Delete>{item}<Object/></Delete>",
        f"<!DOCTYPE Delete [<!ENTITY e 'c'>]><Delete>{item}</Delete>",
        "<Delete>" * 10000,
    ):
        assert code_of(requests.post(url[:-2] + "?delete", bad, timeout=60)) == "MalformedXML"
    assert keys_of(s3.list_objects_v2(**bucket)) == ["b", "c"]


def test_multipart(lake, s3, key):
    upload = start_upload(s3, key, Metadata={"a": "1"}, ContentType="a/b")
    send_part(s3, upload, 7, b"replaced"), send_part(s3, upload, 8, b"left out")
    numbered = list(zip((1, 7, 10000), PARTS, strict=True))
    parts = [send_part(s3, upload, *part) for part in reversed(numbered)][::-1]
    lake.kill(), lake.start()
    pages = s3.get_paginator("list_parts").paginate(**upload, MaxParts=3)
    assert [[p["PartNumber"] for p in page["Parts"]] for page in pages] == [[1, 7, 8], [10000]]
    assert failure(s3.get_object, **key) == (404, "NoSuchKey")

    short = {"PartNumber": 8, "ETag": etag_of(b"left out")}
    for listed, code in [
        (parts[::-1], "InvalidPartOrder"),
        ([parts[0] | {"ETag": parts[1]["ETag"]}], "InvalidPart"),
        ([parts[0] | {"PartNumber": 2}], "InvalidPart"),
        ([parts[0] | {"ChecksumCRC32": "AAAAAA=="}], "InvalidPart"),
        ([short, parts[2]], "EntityTooSmall"),
        ([], "MalformedXML"),
    ]:
        assert failure(complete, s3=s3, upload=upload, parts=listed) == (400, code)
    for number in (0, 10001):
        assert failure(s3.upload_part, **upload, PartNumber=number) == (400, "InvalidArgument")
    assert failure(s3.list_parts, **upload | {"Key": "other"}) == (404, "NoSuchUpload")

    parts[0]["ETag"] = parts[0]["ETag"].strip('"')
    etag = etag_of(b"".join(hashlib.md5(part).digest() for part in PARTS))[:-1] + '-3"'
    for _ in range(2):
        assert complete(s3, upload, parts, IfNoneMatch="*")["ETag"] == etag
    reply = s3.get_object(**key)
    assert (reply["Body"].read(), reply["Metadata"], reply["ETag"]) == (DATA, {"a": "1"}, etag)
    assert read(s3, key, Range=f"bytes={5 * MIB}-") == DATA[5 * MIB :]
    for call in (s3.list_parts, s3.abort_multipart_upload):
        assert failure(call, **upload) == (404, "NoSuchUpload")


def test_a_lone_empty_part(s3, key):
    upload = start_upload(s3, key)
    complete(s3, upload, [send_part(s3, upload, 1, b"")])
    assert read(s3, key) == b""


@pytest.mark.parametrize(
    ("algorithm", "kind"),
    [("CRC32", "FULL_OBJECT"), ("CRC32", "COMPOSITE"), ("SHA256", "COMPOSITE")],
)
def test_multipart_checksums(s3, key, algorithm, kind):
    name, of = f"Checksum{algorithm}", SUMS[algorithm]
    upload = start_upload(s3, key, ChecksumAlgorithm=algorithm, ChecksumType=kind)
    parts = [
        send_part(s3, upload, number, part, ChecksumAlgorithm=algorithm)
        for number, part in enumerate(PARTS, 1)
    ]
    right = b64(of(DATA)) if kind == "FULL_OBJECT" else b64(of(b"".join(map(of, PARTS)))) + "-3"
    assert complete(s3, upload, parts, **{name: right})[name] == right
    reply = s3.get_object(**key, ChecksumMode="ENABLED")
    assert (reply["Body"].read(), reply[name], reply["ChecksumType"]) == (DATA, right, kind)


def test_part_copies(s3, key):
    source = key | {"Key": "source"}
    s3.put_object(**source, Body=DATA)
    upload = start_upload(s3, key, ChecksumAlgorithm="CRC64NVME")
    parts = []
    for number, options in enumerate([{}, {"CopySourceRange": "bytes=3-70000"}], 1):
        reply = s3.upload_part_copy(**upload, PartNumber=number, CopySource=source, **options)
        parts.append({"PartNumber": number, "ETag": reply["CopyPartResult"]["ETag"]})
    assert [part["ETag"] for part in parts] == [etag_of(DATA), etag_of(DATA[3:70001])]
    for bad in (f"bytes=0-{len(DATA)}", "bytes=5-4", "bytes=5-", "bytes=-5", "0-1"):
        options = {"PartNumber": 3, "CopySource": source, "CopySourceRange": bad}
        assert failure(s3.upload_part_copy, **upload, **options) == (400, "InvalidArgument")
    s3.delete_object(**source)
    combined = complete(s3, upload, parts)["ChecksumCRC64NVME"]
    assert read(s3, key) == DATA + DATA[3:70001]
    s3.put_object(**source, Body=DATA + DATA[3:70001])
    whole = s3.copy_object(**source, CopySource=source, ChecksumAlgorithm="CRC64NVME")
    assert whole["CopyObjectResult"]["ChecksumCRC64NVME"] == combined


def test_listing_and_aborting_uploads(s3, bucket):
    uploads = [start_upload(s3, bucket | {"Key": name}) for name in ("z", "d/1", "a", "d/2", "a")]
    expected = sorted((upload["Key"], upload["UploadId"]) for upload in uploads)

    def listed(**options):
        pages = list(s3.get_paginator("list_multipart_uploads").paginate(**bucket, **options))
        found = [(u["Key"], u["UploadId"]) for page in pages for u in page.get("Uploads", [])]
        return found, [p["Prefix"] for page in pages for p in page.get("CommonPrefixes", [])]

    for size in (1, 2, 1000):
        assert listed(MaxUploads=size) == (expected, [])
        assert listed(MaxUploads=size, Prefix="d/") == (expected[2:4], [])
        assert listed(MaxUploads=size, Delimiter="/") == (expected[:2] + expected[4:], ["d/"])
    for upload in uploads:
        s3.abort_multipart_upload(**upload)
        assert failure(s3.upload_part, **upload, PartNumber=1) == (404, "NoSuchUpload")
    assert listed() == ([], [])
