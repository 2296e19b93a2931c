"""Hands one message to Apprise."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from turnscope_core.errors import TurnscopeError
from turnscope_core.text import printable

_TYPES = {"critical": "failure", "warning": "warning", "info": "info", "good": "success"}
_TIMEOUT_SECONDS = 30
# A webhook may lead to any chat, so no escape is right for all. These are what chats act on:
# mentions, links and emphasis. An invisible word joiner breaks most, and the rest get a lookalike.
_ACTIVE = re.compile(r"@|:(?=//)|\](?=[(\[])|www(?=\.)|(?<![^\W_])(?=_)", re.IGNORECASE)
_LOOKALIKES = str.maketrans("<>*`~", "\u2039\u203a\u2217\u02cb\u223c")


class DeliveryError(TurnscopeError):
    """The other end did not take the message."""


@dataclass(frozen=True)
class Message:
    """Plain text, which may hold names from traces. Only `link` can be followed."""

    tone: str  # a severity, or good
    title: str
    lines: Sequence[str]
    link: str | None


def is_valid(url: str) -> bool:
    return bool(_client(url))


def deliver(url: str, name: str, message: Message) -> None:
    body = "\n".join([*map(inert, message.lines), *filter(None, [message.link])])
    result = _client(url).notify(
        body,
        inert(message.title),
        _TYPES[message.tone],
        body_format="text",
        timeout=_TIMEOUT_SECONDS,
    )
    if not result:
        said = next((entry.message for entry in result.logs()), "It gave no answer in time.")
        raise DeliveryError(
            f"Could not notify {name}. {printable(said[:200])} Check its URL and the network."
        )


def inert(text: str) -> str:
    return _ACTIVE.sub("\\g<0>\u2060", printable(text)).translate(_LOOKALIKES)


def _client(url: str) -> Any:
    # Slow to import, and most stores have no route.
    from apprise import Apprise, AppriseAsset, OverflowMode

    logging.getLogger("apprise").propagate = False  # failures are raised, so none is said twice
    client = Apprise(asset=AppriseAsset(app_id="turnscope", app_desc="turnscope"))
    client.add([url])
    if "overflow=" not in url:
        # Apprise would send more than the service takes, which it would then refuse at every look.
        for service in client:
            service.overflow_mode = OverflowMode.SPLIT
    return client
