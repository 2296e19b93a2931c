"""Keeps a user's keys, exporters and guard settings away from the demo and the recording."""

import os

_PREFIXES = ("TURNSCOPE_", "OTEL_", "GOOGLE_", "GEMINI_", "ADK_", "K_", "CLOUD_RUN_", "AWS_")


def isolated_environment() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_PREFIXES)}
    return kept | {"no_proxy": "127.0.0.1"}
