"""Statements that meet another change, or a lost reply, on their way to the commit."""

import http.client
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import run


@contextmanager
def intercept_first_commit(server, before=lambda: None, loses_reply=False):
    """Gives the URL of a proxy for the server's HTTP port."""
    commits = []

    class Forwarder(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            first = self.path.endswith("/commit") and not commits
            if first:
                commits.append(before())
            with closing(http.client.HTTPConnection(server.settings["http.listen"])) as real:
                real.request(self.command, self.path, body, {"Content-Type": "application/json"})
                reply = real.getresponse()
                contents = reply.read()
            self.close_connection = first and loses_reply
            if not self.close_connection:
                self.send_response(reply.status)
                self.send_header("Content-Length", len(contents))
                self.end_headers()
                self.wfile.write(contents)

        do_GET = do_POST = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Forwarder) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}"
        proxy.shutdown()
    assert commits


def test_a_commit_whose_reply_is_lost_is_not_sent_again(server):
    server.sql("create table t as select 0 as n")
    with intercept_first_commit(server, loses_reply=True) as url:
        assert run("sql", "update t set n = n + 1", "--server", url).returncode == 1
    assert server.sql("from t") == [{"n": 1}]


def test_an_insert_that_meets_a_replacement_keeps_its_values(server):
    server.sql("create table t as select 0 as n")
    replace = "create or replace table t as select 1 as n"
    with intercept_first_commit(server, before=lambda: server.sql(replace)) as url:
        assert run("sql", "insert into t values (2)", "--server", url).returncode == 0
    assert server.sql("from t order by n") == [{"n": 1}, {"n": 2}]
