"""The `[content]` settings. Apart from the policy, so that a command's options load no Arrow."""

from typing import Literal

from turnscope_core.settings import Section

Mode = Literal["keep", "fingerprints", "redact"]


class ContentSettings(Section, frozen=True):
    mode: Mode | None = None  # "redact" if there are patterns, else "keep"
    patterns: tuple[str, ...] = ()
    attributes: tuple[str, ...] = ()  # more attributes that hold content; * is a wildcard
    keep: tuple[str, ...] = ()  # attributes that `fingerprints` stores whatever they hold
