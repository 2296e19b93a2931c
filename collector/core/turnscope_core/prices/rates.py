"""A price, and the arithmetic that applies it. Its twin is the SQL model `derived_charges`."""

from datetime import datetime
from typing import NamedTuple


class Usage(NamedTuple):
    input_tokens: int | None = None
    cached_input_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    search_queries: int | None = None


class Rate(NamedTuple):
    """Dollars per million tokens, and per thousand searches or requests."""

    input: float
    cached_input: float
    cache_write: float
    output: float
    search: float | None
    request: float

    def cost(self, usage: Usage) -> float:
        cached, written = usage.cached_input_tokens or 0, usage.cache_write_tokens or 0
        uncached = max((usage.input_tokens or 0) - cached - written, 0)
        tokens = (
            uncached * self.input
            + cached * self.cached_input
            + written * self.cache_write
            + (usage.output_tokens or 0) * self.output
        )
        fees = (usage.search_queries or 0) * (self.search or 0) + self.request
        return tokens / 1e6 + fees / 1e3


class RateBand(NamedTuple):
    """A rate, with the times and the input sizes that it holds for. Upper ends are exclusive."""

    starts_at: datetime
    ends_at: datetime
    min_input_tokens: int
    max_input_tokens: int
    rate: Rate
