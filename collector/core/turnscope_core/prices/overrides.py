"""`[[prices.models]]` in the settings: a team's own rates, aliases and discounts."""

from datetime import date
from fnmatch import fnmatchcase
from typing import Annotated

import msgspec

from turnscope_core.settings import Section

Dollars = Annotated[float, msgspec.Meta(ge=0, le=1e6)]
RATE_NAMES = ("input", "cached_input", "cache_write", "output", "search", "request")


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

    def __post_init__(self) -> None:
        if self.since and self.until and self.until < self.since:
            raise ValueError(f"`until` is before `since` for {self.model}")
        if not self.rates() and self.same_as is None and self.discount is None:
            raise ValueError(f"{self.model} needs rates, `same_as` or `discount`")

    def rates(self) -> dict[str, float]:
        return {name: rate for name in RATE_NAMES if (rate := getattr(self, name)) is not None}

    def covers(self, provider: str | None, model: str, day: date) -> bool:
        names = (model.lower(), model.lower().rpartition("/")[2])
        pattern = self.model.lower()
        return (
            any(name == pattern or fnmatchcase(name, pattern) for name in names)
            and fnmatchcase((provider or "").lower(), (self.provider or "*").lower())
            and (self.since or date.min) <= day <= (self.until or date.max)
        )


class PriceSettings(Section, frozen=True):
    models: tuple[PriceOverride, ...] = ()  # where several apply, the later wins
