"""Serves the dashboard on loopback."""

import errno
import os
import socket
import sys
import threading
import webbrowser
from contextlib import suppress

import streamlit as st
import uvicorn
from streamlit.web.bootstrap import load_config_options

from turnscope_core.errors import TurnscopeError
from turnscope_core.settings import Settings
from turnscope_core.text import printable
from turnscope_dashboard.app import draw
from turnscope_dashboard.gate import Gate
from turnscope_dashboard.source import Source
from turnscope_dashboard.theme import THEME

_HOST = "127.0.0.1"
_PORTS = range(8501, 8601)
# These win over the user's own Streamlit settings, which are meant for other apps.
_OPTIONS = {
    "browser.gatherUsageStats": False,
    "client.allowedOrigins": [],
    "client.disableDataExport": True,  # its CSV would let a name from a trace run as a formula
    "client.showErrorDetails": "type",
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    "global.developmentMode": False,
    "logger.enableRich": False,
    "logger.level": "warning",
    "runner.postScriptGC": False,  # a full collection after every click, for nothing
    "server.address": _HOST,
    "server.allowedHosts": [],  # the gate checks them
    "server.enableAgentApi": False,
    "server.fileWatcherType": "none",
    "server.headless": True,
}


def launch(
    store: str, settings: Settings, *, port: int | None = None, open_browser: bool = True
) -> None:
    """Serve until interrupted. With no `port`, take the first free one from 8501."""
    with Source(store, settings) as source, _listen(port) as listener:
        port = listener.getsockname()[1]
        proxies = source.settings.allowed_hosts
        origins = [f"https://{name}" for name in proxies]
        load_config_options(
            _OPTIONS | THEME | {"server.port": port, "server.corsAllowedOrigins": origins}
        )

        def page() -> None:
            draw(source)

        config = uvicorn.Config(
            Gate(st.App(page), proxies), log_level="warning", timeout_graceful_shutdown=2
        )
        url = f"http://{_HOST}:{port}"
        if source.missing_store:
            print(printable(source.missing_store), file=sys.stderr)
        print(f"The dashboard is at {url} (Ctrl+C stops it).", file=sys.stderr, flush=True)
        if open_browser and _has_display():
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listen(port: int | None) -> socket.socket:
    for candidate in _PORTS if port is None else [port]:
        try:
            return socket.create_server((_HOST, candidate))
        except OSError as error:
            if port is not None or error.errno != errno.EADDRINUSE:
                raise TurnscopeError(
                    f"Cannot listen on port {candidate}: {os.strerror(error.errno or 0)}. "
                    "Choose another with --port, or leave that out to take a free one."
                ) from None
    raise TurnscopeError(f"Ports {_PORTS[0]} to {_PORTS[-1]} are taken. Choose one with --port.")


def _has_display() -> bool:
    """Say whether there is a display. Without one, `webbrowser` would start a text browser."""
    return sys.platform in ("darwin", "win32") or any(
        os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    )
