"""What a request would have cost with other tokens, or on another model."""

from collections.abc import Iterable
from functools import cached_property

from turnscope_analysis.sql import Row
from turnscope_core.prices import PriceBook, Usage
from turnscope_core.settings import Settings

_SMALLEST_TIER = 128_000  # tokens, above which some models have other rates


class Pricing:
    """A request's own stored rates serve where they can. The price list is slow to load."""

    def __init__(self, settings: Settings, requests: Iterable[Row]) -> None:
        self._settings = settings
        # A request with no cached input, or no other, may not show both rates.
        self._usual = {
            row["model"]: (row["full_rate"], row["cached_rate"])
            for row in requests
            if row["cached_rate"] is not None and row["cached"] < row["tokens"] <= _SMALLEST_TIER
        }

    @cached_property
    def _book(self) -> PriceBook:
        return PriceBook(self._settings)

    def cost(self, row: Row, tokens: float, cached: float, *, starts_caching: bool) -> float:
        """On the model that it was sent to."""
        full, discounted = row["full_rate"], row["cached_rate"]
        lacks_rate = (cached and discounted is None) or row["cached"] >= row["tokens"]
        if lacks_rate and row["model"] in self._usual:
            (full, discounted), lacks_rate = self._usual[row["model"]], False
        if starts_caching or lacks_rate or max(tokens, row["tokens"]) > _SMALLEST_TIER:
            share = 1 if starts_caching else row["written"] / max(row["tokens"] - row["cached"], 1)
            place = row["provider"], row["model"]
            old = self._listed(row, *place, row["tokens"], row["cached"], row["written"])
            new = self._listed(row, *place, tokens, cached, share * (tokens - cached))
            if old and new is not None:
                return float(row["cost_usd"] * new / old)  # which keeps a discount or a tier
        premium = 0 if discounted is None else max(full - discounted, 0)
        change = (tokens - row["tokens"]) * full - (cached - row["cached"]) * premium
        return float(row["cost_usd"] + row["copies"] * change)

    def cost_on(
        self, model: str, row: Row, tokens: float, cached: float, *, is_caching: bool
    ) -> float | None:
        """On another model, which may charge for writing to its cache. None without a price."""
        return self._listed(row, None, model, tokens, cached, is_caching * (tokens - cached))

    def _listed(
        self, row: Row, provider: str | None, model: str | None, *input_tokens: float
    ) -> float | None:
        tokens, cached, written = map(round, input_tokens)
        usage = Usage(tokens, cached, written, round(row["output"] or 0), row["search_queries"])
        cost = self._book.cost(provider, model, row["started_at"], usage)
        return cost and cost * row["copies"]
