"""A real `turnscope dashboard`, and a real Chromium to look at it."""

import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

PATIENCE = 120  # seconds, for a machine under load
_BROWSERS = ("chromium", "chromium-browser", "google-chrome")
_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
# The command, in a process that reports and refuses any attempt to reach another machine.
_CONFINED = """
import sys

def confine(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", "localhost", "::1"):
        print("Outside request:", host, file=sys.stderr, flush=True)
        raise OSError("confined to loopback")

sys.addaudithook(confine)
from turnscope.cli import main
main()
"""


@contextmanager
def dashboard(store, folder, *more):
    """Gives its URL. It must stop cleanly on Ctrl+C, with no fault and no outside request."""
    log = folder / "dashboard.log"
    arguments = ["dashboard", "--store", str(store), "--port", "0", "--no-browser", *more]
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-c", _CONFINED, *arguments], cwd=folder, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + PATIENCE
        while not (url := re.search(r"(http://127\.0\.0\.1:\d+) ", log.read_text())):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        yield url[1]
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 0
    finally:
        process.kill()
        process.wait()
    assert not re.search("Traceback|Outside request", log.read_text()), log.read_text()


@contextmanager
def chromium():
    path = next(filter(None, map(shutil.which, _BROWSERS)), None)
    if path is None:
        pytest.skip(f"needs a browser: none of {', '.join(_BROWSERS)} is on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_QUIET)
        yield browser
        browser.close()


@contextmanager
def tab(browser, **options):
    """A page that must ask no other host for anything, and must raise no error."""
    faults = []

    def refuse(route):
        faults.append(route.request.url)
        route.abort()

    def note_blocked(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    usual = {"viewport": {"width": 1360, "height": 850}, "timezone_id": "UTC"}
    with browser.new_context(**usual | options) as context:
        context.set_default_timeout(PATIENCE * 1000)
        context.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), refuse)
        page = context.new_page()
        page.on("console", note_blocked)
        page.on("pageerror", lambda error: faults.append(str(error)))
        yield page
    assert faults == []
