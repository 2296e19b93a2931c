"""A price, and the arithmetic that applies it. Its twin is the SQL model `derived_charges`."""

from datetime import datetime
from typing import NamedTuple

from turnscope_core.prices.usage import Usage


class Rate(NamedTuple):
    """Dollars per million tokens, and per thousand searches or requests. None is unknown."""

    input: float
    cached_input: float
    cache_write: float
    output: float | None  # an embedding model has none
    search: float | None
    request: float
    input_audio: float | None
    input_image: float
    input_video: float
    cached_audio: float
    cached_image: float
    output_audio: float | None
    output_image: float | None
    output_video: float | None
    cache_write_1h: float | None
    bills_one_search: bool  # once for a prompt, however many queries it made
    is_tier_known: bool  # otherwise the standard tier's rates stand in
    source: str  # list or settings

    def cost(self, usage: Usage) -> float | None:
        """Tokens whose own rate is unknown are priced as the plain tokens of their kind."""
        if self.output is None and usage.output_tokens:
            return None
        cached, written = usage.cached_input_tokens or 0, usage.cache_write_tokens or 0
        uncached = max((usage.input_tokens or 0) - cached - written, 0)
        cached_audio = min(usage.cached_audio_tokens or 0, cached)
        cached_image = min(usage.cached_image_tokens or 0, cached - cached_audio)
        tokens = (
            _blended(
                (uncached, self.input),
                (max((usage.input_audio_tokens or 0) - cached_audio, 0), self.input_audio),
                (max((usage.input_image_tokens or 0) - cached_image, 0), self.input_image),
                (usage.input_video_tokens, self.input_video),
            )
            + _blended(
                (cached, self.cached_input),
                (cached_audio, self.cached_audio),
                (cached_image, self.cached_image),
            )
            + _blended(
                (written, self.cache_write), (usage.cache_write_1h_tokens, self.cache_write_1h)
            )
            + _blended(
                (usage.output_tokens or 0, self.output or 0),
                (usage.output_audio_tokens, self.output_audio),
                (usage.output_image_tokens, self.output_image),
                (usage.output_video_tokens, self.output_video),
            )
        )
        searches = usage.search_queries or 0
        searches = min(searches, 1) if self.bills_one_search else searches
        return tokens / 1e6 + (searches * (self.search or 0) + self.request) / 1e3

    def is_partial(self, usage: Usage) -> bool:
        """Whether `cost` lacks a count, or the true rate of something that was used."""
        used = (
            (usage.search_queries, self.search),
            (usage.input_audio_tokens, self.input_audio),
            (usage.output_audio_tokens, self.output_audio),
            (usage.output_image_tokens, self.output_image),
            (usage.output_video_tokens, self.output_video),
            (usage.cache_write_1h_tokens, self.cache_write_1h),
        )
        return (
            usage.input_tokens is None
            or (usage.output_tokens is None and self.output is not None)
            or not self.is_tier_known
            or any(count and rate is None for count, rate in used)
            or self._may_hide_media(usage)
        )

    def _may_hide_media(self, usage: Usage) -> bool:
        """Whether the model charges more for media, and its output has no breakdown."""
        counts = (usage.output_audio_tokens, usage.output_image_tokens, usage.output_video_tokens)
        if not usage.output_tokens or counts != (None, None, None):
            return False
        rates = (self.output_audio, self.output_image, self.output_video)
        return max(rate or 0 for rate in rates) > (self.output or 0)


class RateBand(NamedTuple):
    """A rate, with the times and the input sizes that it holds for. Upper ends are exclusive."""

    starts_at: datetime
    ends_at: datetime
    min_input_tokens: int
    max_input_tokens: int
    rate: Rate


def _blended(whole: tuple[int, float], *parts: tuple[int | None, float | None]) -> float:
    """Tokens times their rate, where parts of them have other rates. Parts never exceed it."""
    left, plain = whole
    cost = left * plain
    for count, rate in parts:
        if count:
            count = min(count, left)
            left -= count
            cost += 0 if rate is None else count * (rate - plain)
    return cost
