"""`[prices]` in the settings: a team's own rates, aliases and discounts, and its tools' fees."""

from datetime import date
from fnmatch import fnmatchcase
from typing import Annotated

import msgspec

from turnscope_core.prices.usage import tier_name
from turnscope_core.settings import Section

Dollars = Annotated[float, msgspec.Meta(ge=0, le=1e6)]
_PLAIN_RATES = ("input", "cached_input", "cache_write", "output", "search", "request")
_DETAILED_RATES = (
    *("input_audio", "input_image", "input_video", "cached_audio", "cached_image"),
    *("output_audio", "output_image", "output_video", "cache_write_1h"),
)
# Stores hold hashes of these fields, set or not. Any other counts only when it is set.
_ALWAYS_HASHED = {
    *("model", "provider", "since", "until", "above_input_tokens", "same_as", "discount"),
    *_PLAIN_RATES,
}


class PriceOverride(Section, frozen=True):
    model: str  # a name, or a pattern with * and ?
    provider: str | None = None
    since: date | None = None
    until: date | None = None  # the last day that it holds
    above_input_tokens: Annotated[int, msgspec.Meta(ge=0, le=10**12)] | None = None
    same_as: str | None = None  # the listed model whose prices it has
    input: Dollars | None = None
    cached_input: Dollars | None = None
    cache_write: Dollars | None = None
    output: Dollars | None = None
    search: Dollars | None = None
    request: Dollars | None = None
    discount: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    service_tier: str | None = None
    input_audio: Dollars | None = None
    input_image: Dollars | None = None
    input_video: Dollars | None = None
    cached_audio: Dollars | None = None
    cached_image: Dollars | None = None
    output_audio: Dollars | None = None
    output_image: Dollars | None = None
    output_video: Dollars | None = None
    cache_write_1h: Dollars | None = None

    def __post_init__(self) -> None:
        if self.since and self.until and self.until < self.since:
            raise ValueError(f"`until` is before `since` for {self.model}")
        if not self.rates() and self.same_as is None and self.discount is None:
            raise ValueError(f"{self.model} needs rates, `same_as` or `discount`")

    def rates(self) -> dict[str, float]:
        names = (*_PLAIN_RATES, *_DETAILED_RATES)
        return {name: rate for name in names if (rate := getattr(self, name)) is not None}

    def identity(self) -> dict[str, object]:
        """What `charges.price_table` hashes, so that a new field leaves old hashes as they are."""
        fields = msgspec.to_builtins(self).items()
        return {
            name: value for name, value in fields if value is not None or name in _ALWAYS_HASHED
        }

    def covers(self, provider: str | None, model: str, tier: str, day: date) -> bool:
        names = (model.lower(), model.lower().rpartition("/")[2])
        pattern = self.model.lower()
        return (
            any(name == pattern or fnmatchcase(name, pattern) for name in names)
            and fnmatchcase((provider or "").lower(), (self.provider or "*").lower())
            and (self.service_tier is None or tier_name(self.service_tier) == tier)
            and (self.since or date.min) <= day <= (self.until or date.max)
        )


class ToolPrice(Section, frozen=True):
    tool: str  # a name, or a pattern with * and ?
    cost_usd: Dollars  # for each call
    since: date | None = None
    until: date | None = None  # the last day that it holds

    def __post_init__(self) -> None:
        if self.since and self.until and self.until < self.since:
            raise ValueError(f"`until` is before `since` for {self.tool}")

    def covers(self, tool: str, day: date) -> bool:
        is_named = tool == self.tool or fnmatchcase(tool, self.tool)
        return is_named and (self.since or date.min) <= day <= (self.until or date.max)


class PriceSettings(Section, frozen=True):
    models: tuple[PriceOverride, ...] = ()  # where several apply, the later wins
    tools: tuple[ToolPrice, ...] = ()  # likewise
