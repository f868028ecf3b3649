"""A malformed or oversized HTTP request gets an error or a closed connection, and harms nobody."""

import contextlib
import socket
from urllib.parse import urlsplit

import requests

from table_tools import fill, rows

POST = b"POST /admin/v1/topics HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\n"
CHUNKED = POST + b"Transfer-Encoding: chunked\r\n\r\n"
BAD_REQUESTS = [
    b"\x16\x03\x01\x02\x00" + bytes(range(256)) + b"\r\n\r\n",
    b"GET\r\n\r\n",
    b"GET / HTTP/9.9\r\n\r\n",
    b"GET nowhere HTTP/1.1\r\nHost: x\r\n\r\n",
    b"GET /%zz%00% HTTP/1.1\r\nHost: x\r\n\r\n",
    b"GET /" + b"a" * 100_000 + b" HTTP/1.1\r\nHost: x\r\n\r\n",
    b"GET /health HTTP/1.1\r\nHost: x\r\n" + b"A: b\r\n" * 50_000 + b"\r\n",
    POST + b"Content-Length: -1\r\n\r\n",
    POST + b"Content-Length: 99999999999999999999999\r\n\r\n",
    POST + b"Content-Length: 50000000\r\n\r\n",
    CHUNKED + b"zz\r\n",
    CHUNKED + (b"100000\r\n" + bytes(1 << 20) + b"\r\n") * 34,
]


def connect(url):
    address = urlsplit(url)
    return socket.create_connection((address.hostname, address.port), timeout=60)


def test_bad_requests_harm_nobody_else(server):
    fill(server, "t", [{"id": 1}])
    for url in (server.url, server.s3_url):
        with connect(url) as stalled:
            stalled.sendall(POST + b"Content-Length: 100\r\n\r\n{")
            for request in BAD_REQUESTS:
                reply = b""
                with connect(url) as connection, contextlib.suppress(ConnectionError):
                    connection.sendall(request)
                    reply = connection.recv(100)
                assert reply == b"" or reply[9:10] == b"4" or reply[9:12] in (b"501", b"505"), reply
            assert rows(server, "t") == [{"id": 1}]


def test_bad_bodies_are_explained(server):
    url = f"{server.url}/admin/v1/topics"
    for body, complaint in [
        (b"", "not a JSON object"),
        (b"[" * 100_000, "not a JSON object"),
        (b'{"name":"\xff"}', "not a JSON object"),
        (b"{}", "name"),
        (b'{"name":7}', "name"),
        (b'{"name":"a/b"}', "name"),
        (b'{"name":"t","partitions":"2"}', "partitions"),
        (b'{"name":"t","partitions":4294967297}', "partitions"),
        (b'{"name":"t","settings":[]}', "must be an object"),
        (b'{"name":"t","settings":{"retention.ms":1}}', "must be a string"),
        (b'{"name":"t","settings":{"table.enabel":"true"}}', "table.enabel"),
    ]:
        reply = requests.post(url, body, headers={"Content-Type": "application/json"}, timeout=60)
        assert reply.status_code == 400 and complaint in reply.json()["error"]["message"], body[:60]
    assert "Content-Type" in requests.post(url, b'{"name":"t"}', timeout=60).text
    assert server.admin("GET", "topics") == {"topics": []}
    assert requests.get(f"{server.url}/elsewhere", timeout=60).status_code == 404
    assert requests.get(f"{server.url}/health", timeout=60).status_code == 200


def test_a_filter_that_makes_no_sense_skips_no_file(server):
    fill(server, "t", [{"id": 1, "o": {"s": "x"}}])
    for nonsense in [
        7,
        {"type": "and"},
        {"type": "eq"},
        {"type": "eq", "term": "id", "value": "text"},
        {"type": "eq", "term": "o", "value": 5},
        {"type": "lt", "term": "o.s", "value": 5},
        {"type": "in", "term": "id", "values": 5},
        {"type": "eq", "term": "o.", "value": 5},
    ]:
        assert (
            len(server.admin("POST", "tables/default/t/plan", {"filter": nonsense})["files"]) == 1
        )
