"""One message, before it has the form of any service."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from turnscope_core.errors import TurnscopeError
from turnscope_core.text import printable

# What a pager does with its alert. `escalate` raises the severity of an open one, and `reopen`
# pages again for one that was acknowledged.
Action = Literal["open", "escalate", "reopen", "acknowledge", "close"]

_TYPES = {"critical": "failure", "warning": "warning", "info": "info", "good": "success"}
# A webhook may lead to any chat, so no escape is right for all. These are what chats act on:
# mentions, links and emphasis. An invisible word joiner breaks most, and the rest get a lookalike.
_ACTIVE = re.compile(r"@|:(?=//)|\](?=[(\[])|www(?=\.)|(?<![^\W_])(?=_)", re.IGNORECASE)
_LOOKALIKES = str.maketrans("<>*`~", "\u2039\u203a\u2217\u02cb\u223c")


class DeliveryError(TurnscopeError):
    """The other end did not take the message."""


@dataclass(frozen=True)
class Message:
    """Plain text, which may hold names from traces. Only the links can be followed."""

    event: str  # what happened, in a word for programs
    tone: str  # a severity, or good
    title: str
    lines: Sequence[str]
    link: str | None
    key: str  # of the pager's alert
    action: Action = "open"
    related_links: Mapping[str, str] = field(default_factory=dict)  # by their labels
    fields: Mapping[str, Any] = field(default_factory=dict)  # JSON values, for a webhook
    details: Mapping[str, str] = field(default_factory=dict)  # a few of them, for a pager
    # A URL may fix one key for every alert. That alert must then go on paging for the others.
    is_last: bool = True
    needs_own_key: bool = False

    @property
    def apprise_type(self) -> str:
        return _TYPES[self.tone]

    @property
    def body(self) -> str:
        related = (f"{label}: {url}" for label, url in self.related_links.items())
        return "\n".join([*map(inert, self.lines), *related, *filter(None, [self.link])])

    def key_on(self, fixed_key: str | None) -> str | None:
        """The key to use where the URL gives `fixed_key`. None if that alert must be left alone."""
        if not fixed_key or self.needs_own_key:
            return self.key
        return fixed_key if self.is_last or self.action not in ("acknowledge", "close") else None


def alert_key(subject: str, store: str) -> str:
    """Two stores, as of two regions, may give an incident the same id and share a pager."""
    return f"turnscope-{subject}-{hashlib.sha256(store.encode()).hexdigest()[:8]}"


def inert(text: str) -> str:
    return _ACTIVE.sub("\\g<0>\u2060", printable(text)).translate(_LOOKALIKES)


def clipped(text: str, limit: int) -> str:
    """Within `limit`, whether a service counts characters or bytes."""
    data = text.encode(errors="replace")
    return text if len(data) <= limit else data[: limit - 3].decode(errors="ignore") + "..."
