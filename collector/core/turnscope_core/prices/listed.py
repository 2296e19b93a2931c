"""List prices, from the data that ships inside genai-prices. Nothing is fetched."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime
from functools import lru_cache

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, TieredPrices, TimeOfDateConstraint

_PRICE_KEYS = {
    "input": "input_mtok",
    "cached_input": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "output": "output_mtok",
    "search": "web_searches_kcount",
    "request": "requests_kcount",
}
# A hosted model of the same name says nothing about what the user's own hardware costs.
_SELF_HOSTED = re.compile(r"ollama|vllm|lm_?studio|llama[._-]?cpp|llamafile", re.IGNORECASE)
_OLLAMA_TAG = re.compile(r":(latest|\d+(\.\d+)?b)\b", re.IGNORECASE)  # as in deepseek-r1:8b
# Strands names no provider, and uses Bedrock by default: us.anthropic.claude-…, amazon.nova-…
_BEDROCK_ID = re.compile(r"([a-z-]+\.)?[a-z]+\.[a-z]")
_RESOURCE_PATH = re.compile(r"^(?:.*/)?models/")


@lru_cache(maxsize=4096)
def find_model(provider: str | None, model: str) -> ModelInfo | None:
    if _SELF_HOSTED.search(f"{provider} {model.partition('/')[0]}") or _OLLAMA_TAG.search(model):
        return None
    for provider_id, name in _spellings(provider, _RESOURCE_PATH.sub("", model)):
        try:
            return get_snapshot().find_provider_model(name, None, provider_id, None)[1]
        except LookupError:
            continue
    return None


def _spellings(provider: str | None, model: str) -> Iterator[tuple[str | None, str]]:
    """Most specific first. Spans often name a framework, or the wrong maker, as the provider."""
    route, _, routed = model.partition("/")
    if provider:
        yield provider, model
    if routed:
        yield route, routed
        yield None, routed.rpartition("/")[2]
    else:
        yield "aws" if _BEDROCK_ID.match(model) else None, model


def list_prices(model: ModelInfo, at: datetime, input_tokens: int) -> dict[str, float]:
    prices = model.get_prices(at)
    found = {}
    for name, key in _PRICE_KEYS.items():
        price = getattr(prices, key)
        if isinstance(price, TieredPrices):
            passed = [tier.price for tier in price.tiers if input_tokens > tier.start]
            price = passed[-1] if passed else price.base
        if price is not None:
            found[name] = float(price)
    return found


def tier_starts(model: ModelInfo) -> set[int]:
    """Input sizes above which a rate changes."""
    variants = (
        [model.prices] if isinstance(model.prices, ModelPrice) else [p.prices for p in model.prices]
    )
    prices = (getattr(variant, key) for variant in variants for key in _PRICE_KEYS.values())
    return {tier.start for p in prices if isinstance(p, TieredPrices) for tier in p.tiers}


def changes_during(model: ModelInfo, day: date) -> set[datetime]:
    """The moments of a UTC day at which an off-peak rate starts or ends."""
    rules = [] if isinstance(model.prices, ModelPrice) else [p.constraint for p in model.prices]
    return {
        datetime.combine(
            day, datetime.combine(day, time, time.tzinfo or UTC).astimezone(UTC).time()
        )
        for rule in rules
        if isinstance(rule, TimeOfDateConstraint)
        for time in (rule.start_time, rule.end_time)
    }
