"""Headless Chromium, driven by WebDriver over HTTP."""

import base64
import contextlib
import os
import re
import shutil
import sysconfig
from pathlib import Path

import requests

from harness import ROOT, wait_until
from program import daemon

UNPACKED = ROOT / "build/clients/chromium"
ENTER, CONTROL, TAB = "\ue007", "\ue009", "\ue004"
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
    *("--disable-dev-shm-usage", "--window-size=1360,1000"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Browser:
    def __init__(self, url):
        self.url = url

    def call(self, path, body=None, method="POST"):
        reply = requests.request(method, self.url + path, json=body, timeout=120)
        assert reply.ok, reply.json()["value"]["message"]
        return reply.json()["value"]

    def run(self, script, *arguments):
        return self.call("/execute/sync", {"script": script, "args": arguments})

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(it => it.textContent)"
        return self.run(script, selector)

    def expect(self, *words):
        """Waits for a page that is not loading, and has all these words."""

        def has_all():
            text = "".join(self.texts("main[aria-busy=false]"))
            return text and all(word in text for word in words)

        try:
            wait_until(has_all, words, 30)
        except AssertionError as failure:
            raise AssertionError(f"{failure}: {self.texts('main')} {self.log()}") from None

    def open(self, url, *words):
        self.call("/url", {"url": url})
        self.expect(*words)

    def address(self):
        return self.call("/url", method="GET")

    def element(self, selector):
        """A selector that starts with a capital letter is the text of a link or button."""
        using, value = "css selector", selector
        if selector[0].isupper():
            using, value = "xpath", f"//*[self::a or self::button][.='{selector}']"
        [found] = self.call("/element", {"using": using, "value": value}).values()
        return f"/element/{found}"

    def click(self, selector, *words):
        self.call(self.element(selector) + "/click", {})
        self.expect(*words)

    def type(self, selector, keys, *words):
        element = self.element(selector)
        self.call(element + "/clear", {})
        self.call(element + "/value", {"text": keys})
        self.expect(*words)

    def log(self):
        """What the browser has complained of since the last call, but for HTTP's statuses."""
        entries = self.call("/se/log", {"type": "browser"})
        return [entry["message"] for entry in entries if entry["source"] != "network"]

    def screenshot(self, name):
        if folder := os.environ.get("CONSOLE_SCREENSHOTS"):
            image = self.call("/screenshot", method="GET")
            Path(folder).mkdir(parents=True, exist_ok=True)
            (Path(folder) / f"{name}.png").write_bytes(base64.b64decode(image))


def find_program(name):
    path = os.pathsep.join([f"{UNPACKED}/usr/lib/chromium", os.environ["PATH"]])
    program = shutil.which(name, path=path)
    assert program, "chromium and chromedriver must be installed"
    return program


def unpacked_environment(folder):
    """Has it find the libraries and fonts that were unpacked with it, and keep out of $HOME."""
    fonts = folder / "fonts.conf"
    fonts.write_text(
        f"<fontconfig><dir>{UNPACKED}/usr/share/fonts</dir><dir>/usr/share/fonts</dir>"
        f"<cachedir>{folder}/fonts</cachedir>"
        "<alias><family>system-ui</family><prefer><family>DejaVu Sans</family></prefer></alias>"
        "</fontconfig>"
    )
    system = sysconfig.get_config_var("MULTIARCH")
    places = [f"usr/lib/{system}", f"lib/{system}", f"usr/lib/{system}/pulseaudio"]
    libraries = os.pathsep.join(str(UNPACKED / place) for place in places)
    return {"LD_LIBRARY_PATH": libraries, "FONTCONFIG_FILE": str(fonts), "HOME": str(folder)}


@contextlib.contextmanager
def open_browser(folder):
    log = folder / "chromedriver.log"
    flags = [*FLAGS, f"--user-data-dir={folder / 'profile'}"]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")
    wanted = {
        "goog:chromeOptions": {"binary": find_program("chromium"), "args": flags},
        "goog:loggingPrefs": {"browser": "WARNING"},
    }
    command = [find_program("chromedriver"), "--port=0"]
    with daemon(command, log, unpacked_environment(folder)) as wait:
        port = wait(lambda: re.search(r"successfully on port (\d+)", log.read_text()), "the driver")
        browser = Browser(f"http://127.0.0.1:{port[1]}/session")
        browser.url += (
            "/" + browser.call("", {"capabilities": {"alwaysMatch": wanted}})["sessionId"]
        )
        try:
            yield browser
        finally:
            browser.call("", method="DELETE")
