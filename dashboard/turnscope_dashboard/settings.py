"""The `[dashboard]` settings."""

import re
from datetime import UTC
from typing import Annotated, Any
from urllib.parse import quote

import msgspec

from turnscope_core.settings import Section

_FIELD = re.compile(r"\{(\w+)\}")
_FIELDS = ("trace_id", "turn_id", "session_id", "service", "environment", "from_ms", "to_ms")


class DashboardSettings(Section, frozen=True):
    trace_url: str | None = None  # the same trace in another tool
    refresh_seconds: Annotated[float, msgspec.Meta(ge=1, le=86_400)] = 10
    allowed_hosts: tuple[str, ...] = ()  # the names that a proxy serves the dashboard under

    def __post_init__(self) -> None:
        if self.trace_url is not None:
            if not self.trace_url.startswith(("http://", "https://")):
                raise ValueError("`trace_url` must start with http:// or https://")
            for name in set(_FIELD.findall(self.trace_url)) - set(_FIELDS):
                known = ", ".join(f"{{{field}}}" for field in _FIELDS)
                raise ValueError(f"`trace_url` has {{{name}}}, which is not one of {known}")
        for host in self.allowed_hosts:
            if not re.fullmatch(r"[\w.-]+", host):
                raise ValueError(f"`allowed_hosts` takes names such as ops.example.com, not {host}")

    def trace_link(self, turn: dict[str, Any]) -> str | None:
        """Fill in the trace viewer's URL. Other braces stay, since Grafana's URLs hold JSON."""
        if self.trace_url is None:
            return None
        start, end = (
            turn[at].replace(tzinfo=UTC).timestamp() for at in ("started_at", "last_seen_at")
        )
        values = turn | {"from_ms": int(start * 1000), "to_ms": int(end * 1000) + 1}
        return _FIELD.sub(lambda field: quote(str(values[field[1]] or ""), safe=""), self.trace_url)
