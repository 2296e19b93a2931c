"""Finds the rates of a model on a day."""

from datetime import date, datetime, time, timedelta
from functools import cache
from importlib.metadata import version
from itertools import pairwise, product

import msgspec

from turnscope_core.errors import TurnscopeError
from turnscope_core.fingerprints import fingerprint
from turnscope_core.prices.overrides import PriceOverride, PriceSettings
from turnscope_core.prices.rates import Rate, RateBand, Usage
from turnscope_core.settings import Settings
from turnscope_core.times import naive_utc

_ANY_SIZE = 2**62
_REMEMBERED = 4096


class PriceBook:
    def __init__(self, settings: Settings | None = None) -> None:
        self._overrides = (settings or Settings()).section("prices", PriceSettings).models
        self._bands: dict[tuple[str | None, str, date], list[RateBand]] = {}
        for override in self._overrides:
            if override.same_as:
                _require_listed(override.same_as)

    @property
    def name(self) -> str:
        own = f"+{fingerprint(msgspec.to_builtins(self._overrides))[:8]}" if self._overrides else ""
        return _list_name() + own

    def cost(
        self, provider: str | None, model: str | None, at: datetime, usage: Usage
    ) -> float | None:
        """Dollars, or None when the usage or the price is not known."""
        if usage.input_tokens is None and usage.output_tokens is None:
            return None
        rate = self.rate(provider, model, at, usage.input_tokens)
        return rate.cost(usage) if rate else None

    def rate(
        self, provider: str | None, model: str | None, at: datetime, input_tokens: int | None
    ) -> Rate | None:
        at = naive_utc(at)
        for band in self.bands(provider, model, at.date()) if model else ():
            fits = band.min_input_tokens <= (input_tokens or 0) < band.max_input_tokens
            if fits and band.starts_at <= at < band.ends_at:
                return band.rate
        return None

    def bands(self, provider: str | None, model: str, day: date) -> list[RateBand]:
        """The model's rates over one UTC day. They never overlap; a gap is an unknown price."""
        if (provider, model, day) not in self._bands:
            if len(self._bands) >= _REMEMBERED:
                self._bands = {}
            self._bands[provider, model, day] = bands = self._find_bands(provider, model, day)
            return bands
        return self._bands[provider, model, day]

    def _find_bands(self, provider: str | None, model: str, day: date) -> list[RateBand]:
        from turnscope_core.prices import listed  # takes 0.4 s, which a plain read must not

        overrides = [each for each in self._overrides if each.covers(provider, model, day)]
        aliases = [each.same_as for each in overrides if each.same_as]
        known = listed.find_model(*((None, aliases[-1]) if aliases else (provider, model)))
        midnight = datetime.combine(day, time())
        moments = {midnight, midnight + timedelta(days=1)}
        tiers = {each.above_input_tokens for each in overrides if each.above_input_tokens}
        if known:
            moments |= listed.changes_during(known, day)
            tiers |= listed.tier_starts(known)
        sizes = {0, _ANY_SIZE} | {start + 1 for start in tiers}

        bands = []
        for (start, end), (low, high) in product(
            pairwise(sorted(moments)), pairwise(sorted(sizes))
        ):
            prices = listed.list_prices(known, start, low) if known else {}
            applying = [each for each in overrides if low > (each.above_input_tokens or -1)]
            if rate := _overridden(prices, applying):
                bands.append(RateBand(start, end, low, high, rate))
        return bands


@cache
def _list_name() -> str:
    return f"genai-prices {version('genai-prices')}"


def _require_listed(model: str) -> None:
    from turnscope_core.prices.listed import find_model

    if find_model(None, model) is None:
        raise TurnscopeError(
            f'[[prices.models]] has same_as = "{model}", a model with no list price. '
            "Correct the name, or give `input` and `output` rates instead."
        )


def _overridden(prices: dict[str, float], overrides: list[PriceOverride]) -> Rate | None:
    share = 1.0
    for override in overrides:
        prices = prices | override.rates()
        if override.discount is not None:
            share = 1 - override.discount
    if "input" not in prices or "output" not in prices:
        return None
    net = {name: price * share for name, price in prices.items()}
    return Rate(
        input=net["input"],
        cached_input=net.get("cached_input", net["input"]),
        cache_write=net.get("cache_write", net["input"]),
        output=net["output"],
        search=net.get("search"),
        request=net.get("request", 0.0),
    )
