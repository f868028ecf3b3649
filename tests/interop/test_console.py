"""The console, in Chromium. CONSOLE_SCREENSHOTS=FOLDER keeps a picture of each page."""

import functools
import http.server
import json
import random
import threading
from urllib.parse import quote, urlencode

import pyarrow
import pytest

from browser import CONTROL, ENTER, TAB, open_browser
from harness import Server, wait_until, wipe

MARKUP = "<img src=x onerror=document.title='broken'>"
HOSTILE = f'{MARKUP}"&?#/%'
START_MS = 1774944000000  # 2026-03-31 08:00:00


def visit(n):
    return {"n": n, "city": ["Oslo", "Lima", "Pune"][n % 3], "path": f"/shop/item/{n % 97}"}


def send_visits(server, first, count):
    producer = server.producer()
    for n in range(first, first + count):
        value, timestamp = json.dumps(visit(n)), START_MS + 1000 * n
        producer.produce("visits", value, f"user-{n % 50}", partition=0, timestamp=timestamp)
    producer.flush()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    disks = [folder / f"disk-{n}" for n in range(3)]
    for disk in disks:
        disk.mkdir()
    settings = {"pool.hot.disks": ",".join(map(str, disks)), "pool.hot.redundancy": "replica:2"}
    server = Server(folder, settings).start()
    server.disks = disks
    server.create_table_topic("visits", 2)
    send_visits(server, 0, 5000)
    server.await_only_parquet("visits")
    yield server
    server.stop()


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    with open_browser(tmp_path_factory.mktemp("browser")) as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    """No test may raise an error in the page, or break its Content-Security-Policy."""
    yield chromium
    assert chromium.log() == []


def address(server, page="", **parameters):
    return f"{server.url}/#/{page}?{urlencode(parameters)}"


def test_the_charts_follow_throughput_and_lag(server, browser):
    server.create_topic("feed")
    server.admin("POST", "groups/billing/reset", {"to": "beginning", "topics": ["feed"]})
    browser.open(server.url, "Overview", "ok", server.kafka)
    producer = server.producer()

    def shows_a_rate():
        producer.produce("feed", "x" * 1000)
        producer.flush()
        rate = browser.texts(".legend strong")[0]
        return rate.endswith("B") and rate != "0 B" and len(browser.texts("path.area")) == 6

    wait_until(shows_a_rate, "a rate in the chart")
    records = server.describe("feed")["records"]
    wait_until(lambda: browser.texts(".legend strong")[4] == str(records), "the lag")
    browser.screenshot("overview")
    browser.click("Groups", "billing")
    browser.click("main td a", "Offsets", "feed")
    assert browser.texts("tbody td")[4] == str(records)


def test_records_by_offset_and_time(server, browser):
    def offsets():
        return [int(text) for text in browser.texts("tbody td:first-child")]

    browser.open(address(server, "topics"), "default.visits")
    browser.screenshot("topics")
    browser.open(address(server, "topic", name="visits"), json.dumps(visit(4999)))
    assert offsets() == list(range(4950, 5000))
    browser.screenshot("records")
    browser.click("Older", '"n": 4900,')
    assert offsets() == list(range(4900, 4950))
    browser.type("#offset", "120" + ENTER, '"n": 120,')
    bookmark = browser.address()
    browser.run("document.querySelector('#since').value = '2026-03-31T08:10:00'")
    browser.run("document.querySelector('#since').dispatchEvent(new Event('input'))")
    browser.click("Go", '"n": 600,')
    assert offsets()[0] == 600
    browser.type("#partition", "1" + ENTER, "No committed records")
    browser.open(bookmark, '"n": 120,')
    browser.click("tbody a", '{\n  "n": 120,\n  "city": "Oslo",', "user-20")
    browser.open(address(server, "topic", name="nothing"), "there is no topic nothing")
    browser.open(address(server, "constructor"), "no such page")


def test_users_text_stays_text(server, browser):
    def check(page, *words, **parameters):
        browser.open(address(server, page, **parameters), *words)
        assert browser.texts("main img") == []

    server.create_table_topic("odd")
    producer = server.producer()
    producer.produce("odd", json.dumps({MARKUP: 2**63 - 1}), MARKUP, headers=[(MARKUP, b"\xfe")])
    producer.produce("odd", b"\xff\x00" + MARKUP.encode())
    producer.produce("odd", "\x1b[2Jabc\u202etxt.exe")
    producer.produce("odd", "large " * 150000)
    producer.produce("odd", None, b"")
    producer.flush()
    check("topic", MARKUP, "binary FF 00 3C", r"\u001b[2Jabc\u202etxt.exe", "900 kB", name="odd")
    browser.screenshot("odd-records")
    check("topic", f'"{MARKUP}": {2**63 - 1}', "Headers", name="odd", record=0)
    check("topic", "00000000  FF 00 3C 69", "..<img src=x", name="odd", record=1)
    browser.screenshot("binary")
    check("topic", "large large", name="odd", record=3)
    assert len(browser.texts("pre")[0]) == 900000
    check("table", MARKUP, find="default.odd")
    check("topic", MARKUP, name=MARKUP)

    group = quote(HOSTILE, safe="")
    server.admin("POST", f"groups/{group}/reset", {"to": "end", "topics": ["odd"]})
    check("groups", HOSTILE, **{"groups.filter": MARKUP})
    browser.click("main td a", HOSTILE, "Offsets")
    name = '"{}"'.format(HOSTILE.replace('"', '""'))
    server.sql(f"create table {name} tblproperties ('<b>' = '<i>') as select '<u>' as {name}")
    check("tables", HOSTILE, **{"tables.filter": MARKUP})
    browser.click("main td a", HOSTILE, "Field id")
    browser.click("Details", "<b><i>")
    browser.click("Query it", "Ctrl+Enter")
    assert browser.texts("#output") == [""]
    browser.click("Run", "1 row")
    assert browser.texts("#output th, #output td") == [HOSTILE, "<u>"]


def test_a_table_and_what_lakebrain_made_of_it(server, browser):
    rng = random.Random(1)
    rows = pyarrow.table({"n": range(8000), "due": [rng.randrange(1000) for _ in range(8000)]})
    tiny = {"layout.min-file-size-bytes": "2000"}
    table = server.catalog().create_table("default.trips", rows.schema, properties=tiny)
    table.append(rows)
    workload = [{"type": "lt", "term": "due", "value": due} for due in (100, 250, 500)]
    server.admin("POST", "tables/default/trips/optimize", {"workload": workload})
    files = server.admin("GET", "tables/default/trips")["files"]
    browser.open(address(server, "table", namespace="default", name="trips"), "8,000", "due")
    browser.click("Snapshots", str(table.refresh().current_snapshot().snapshot_id), "replace")
    browser.screenshot("snapshots")
    browser.click("Files", ".parquet")
    assert len(browser.texts("tbody tr")) == files > 1
    browser.screenshot("files")
    browser.click("#tab-lakebrain", "due < ", "relayout")
    assert len(browser.texts(".tree details > div")) == files
    assert server.admin("GET", "tables/default/trips/brain")["layout"]["observed_scans"] == 0
    browser.screenshot("brain")
    browser.click("Space", "Smaller by", "default.trips")
    browser.screenshot("space")


def test_the_sql_box(server, browser):
    browser.open(address(server, "sql"), "Ctrl+Enter")
    query = "select city, min(n) as first, null as nothing from visits group by 1 order by 2"
    browser.type("textarea", query + CONTROL + ENTER, "3 rows")
    assert browser.texts("#output td")[:6] == ["Oslo", "0", "NULL", "Lima", "1", "NULL"]
    browser.run("document.documentElement.dataset.theme = 'dark'")
    browser.screenshot("sql-dark")
    browser.type("textarea", "from nowhere" + CONTROL + ENTER, "nowhere does not exist")
    browser.type("textarea", "select sum(hash(range)) from range(1e15::long)")
    browser.click("Run", "Running")
    browser.click("Stop", "Stopped")


def test_ten_thousand_partitions(server, browser):
    server.create_topic("wide", 10000)
    browser.open(address(server, "topic", name="wide", tab="partitions"), "1–50 of 10,000")
    browser.click("Partition")
    browser.click("Partition")
    browser.click("Next", "51–100 of 10,000")
    browser.call("/refresh", {})
    browser.expect("51–100 of 10,000")
    assert browser.texts("tbody td:first-child") == [str(9949 - n) for n in range(50)]
    browser.screenshot("partitions")
    browser.type("[type=search]", "9876", "1–1 of 1")
    server.admin("DELETE", "topics/wide")


def test_a_page_of_another_origin_cannot_run_sql(server, browser, tmp_path):
    script = """return Promise.allSettled(["cors", "no-cors"].map(mode => fetch(arguments[0], {
        mode, method: "POST", headers: {"Content-Type": "application/json"},
        body: JSON.stringify({sql: "create table forged (n int)"})
    }))).then(all => all.map(it => it.status))"""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as other:
        threading.Thread(target=other.serve_forever, args=[0.01]).start()
        try:
            browser.call("/url", {"url": f"http://127.0.0.1:{other.server_port}"})
            assert browser.run(script, f"{server.url}/admin/v1/sql") == ["rejected", "fulfilled"]
        finally:
            other.shutdown()
    assert any("CORS" in line for line in browser.log())
    assert "forged" not in [table["name"] for table in server.admin("GET", "tables")["tables"]]


def test_a_lost_disk_shows(server, browser):
    browser.open(address(server, "disks"), "replica:2", str(server.disks[2]), "Rebuild")
    wipe(server.disks[2])
    browser.expect("degraded", f"disk {server.disks[2]} is")
    browser.screenshot("disks")


def test_a_user_signs_in_and_sees_only_what_is_allowed(start_server, browser):
    server = start_server({"auth.enable": "true"})
    for topic in ("orders", "payroll", "audit"):
        server.cli("produce", topic, input=b'{"n": 42}\n')
    rights = ["read topic orders", "read table default.orders", "describe topic audit"]
    secret = server.add_user("ann", *rights).login[1]
    browser.open(address(server, "topics"), "Sign in")
    browser.type("[name=user]", f"ann{TAB}guess{ENTER}", "wrong user or secret")
    browser.screenshot("login")
    browser.type("[name=secret]", secret + ENTER, "Topics")
    assert sorted(browser.texts("tbody td:first-child")) == ["audit", "orders"]
    assert "Disks" not in browser.texts("aside nav a")
    assert secret not in browser.run("return JSON.stringify([sessionStorage, localStorage])")
    browser.open(address(server, "topic", name="audit"), "Not allowed", "Partitions")
    browser.open(address(server, "sql", text="select n from orders"), "Ctrl+Enter")
    browser.click("Run", "1 row", "42")
    browser.click("Overview", "need the right")
    server.admin("PATCH", "users/ann", {"secret": "a new secret of hers"})
    browser.click("Tables", "Your session has ended")
    browser.type("[name=user]", f"admin{TAB}{server.login[1]}{ENTER}", "default.payroll")
    browser.click("Sign out", "Sign in")
    assert browser.run("return sessionStorage.length") == 0
