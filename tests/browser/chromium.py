"""Debian's headless Chromium, driven over WebDriver."""

import base64
import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import urllib.error
import urllib.request

from lab.shell import LabError, run, wait_for

# Debian package: the program that it brings.
PACKAGES = {"chromium": "chromium", "chromium-driver": "chromedriver"}
FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


def missing_packages():
    """Installs what it can, and returns the rest."""
    missing = [name for name, program in PACKAGES.items() if not shutil.which(program)]
    if not missing or os.geteuid() != 0 or not shutil.which("apt-get"):
        return missing
    with contextlib.suppress(LabError):  # the broken source may be unrelated
        run("apt-get", "update")
    env = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    run("apt-get", "install", "--yes", "--no-install-recommends", *missing, env=env)
    return []


@contextlib.contextmanager
def started(directory):
    log = directory / "chromedriver.log"
    with log.open("w") as output:
        driver = subprocess.Popen(["chromedriver", "--port=0"], stdout=output, stderr=output, start_new_session=True)
    try:
        listening = re.compile(r"started successfully on port (\d+)\.")
        wait_for("chromedriver", lambda: listening.search(log.read_text()), timeout=30)
        browser = Browser(listening.search(log.read_text())[1], directory / "profile")
        yield browser
        browser.call("", method="DELETE")
    finally:
        os.killpg(driver.pid, signal.SIGTERM)  # with the browser, if that is still up
        driver.wait()


class Browser:
    def __init__(self, port, profile):
        self.url = f"http://127.0.0.1:{port}/session"
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        # Chromium's sandbox refuses to run as root.
        flags = [*FLAGS, f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        options = {
            "goog:chromeOptions": {"binary": shutil.which("chromium"), "args": flags},
            "goog:loggingPrefs": {"browser": "ALL"},
        }
        self.url += "/" + self.call("", {"capabilities": {"alwaysMatch": options}})["sessionId"]
        self.emulate()

    def call(self, path, body=None, method=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, {"Content-Type": "application/json"}, method=method)
        try:
            with self.opener.open(request, timeout=60) as response:
                return json.load(response)["value"]
        except urllib.error.HTTPError as error:
            raise RuntimeError(json.load(error)["value"]["message"]) from None

    def emulate(self, width=1360, height=900, scheme="light"):
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        self.call("/goog/cdp/execute", {"cmd": "Emulation.setDeviceMetricsOverride", "params": screen})
        self.call("/goog/cdp/execute", {"cmd": "Emulation.setEmulatedMedia", "params": media})

    def open(self, path, fragment=""):
        self.call("/url", {"url": path.as_uri() + fragment})

    def click(self, selector):
        self.call(f"{self._element(selector)}/click", {})

    def type(self, selector, text):
        self.call(f"{self._element(selector)}/value", {"text": text})

    def evaluate(self, expression, *arguments):
        return self.call("/execute/sync", {"script": f"return {expression}", "args": arguments})

    def texts(self, selector):
        """Of the matches that are visible."""
        visible = "[...document.querySelectorAll(arguments[0])].filter(each => each.checkVisibility())"
        return self.evaluate(f"{visible}.map(each => each.innerText)", selector)

    def console(self):
        """Since the last call. Script errors and breaches of the content security policy show here."""
        return [entry["message"] for entry in self.call("/se/log", {"type": "browser"})]

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("/screenshot")))

    def _element(self, selector):
        (reference,) = self.call("/element", {"using": "css selector", "value": selector}).values()
        return f"/element/{reference}"
