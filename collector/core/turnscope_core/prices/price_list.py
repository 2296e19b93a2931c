"""The list of prices: the one inside genai-prices, under any that the user has loaded."""

import gzip
import json
import re
import zlib
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache

from genai_prices.data_snapshot import DataSnapshot, get_snapshot
from genai_prices.types import Provider, TieredPrices, _providers_from_raw
from pydantic import ValidationError

from turnscope_core.errors import TurnscopeError
from turnscope_core.prices.listed import Listing

_GZIP = b"\x1f\x8b"


@lru_cache(maxsize=2)
def price_list(loaded: bytes | None) -> DataSnapshot:
    """A loaded list may be short: what it lacks keeps the installed price."""
    if not loaded:
        return get_snapshot()
    providers = {provider.id: provider for provider in get_snapshot().providers}
    for new in read_providers(loaded, "The loaded price list"):
        old = providers.get(new.id, new)
        providers[new.id] = replace(
            new,
            models=new.models if old is new else new.models + old.models,
            model_match=new.model_match or old.model_match,
            provider_match=new.provider_match or old.provider_match,
            fallback_model_providers=new.fallback_model_providers or old.fallback_model_providers,
        )
    return DataSnapshot(list(providers.values()), from_auto_update=False)


def read_providers(data: bytes, source: str) -> list[Provider]:
    """From genai-prices' JSON, gzipped or not: an array of providers, or an object with one."""
    try:
        document = json.loads(gzip.decompress(data) if data.startswith(_GZIP) else data)
        entries = document.get("providers") if isinstance(document, dict) else document
        if not isinstance(entries, list) or not all(isinstance(each, dict) for each in entries):
            raise ValueError("it has no array of providers")
        # Extractors read providers' responses, which we never do, and may need newer units.
        providers = _providers_from_raw([each | {"extractors": None} for each in entries])
        _check(providers)
        return providers
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (ValueError, OSError, EOFError, RecursionError, zlib.error, re.error) as error:
        fault = str(error)
    raise TurnscopeError(
        f"{source} is not a price list in genai-prices' JSON format ({fault.rstrip('.')}). Load "
        "another with `turnscope prices`, or give rates under [[prices.models]] in turnscope.toml."
    )


def _check(providers: list[Provider]) -> None:
    """Finds now what would otherwise fail, or give nonsense, when a request is priced."""
    if not any(provider.models for provider in providers):
        raise ValueError("it has no models")
    for provider in providers:
        re.compile(provider.api_pattern)
        for rule in filter(None, (provider.model_match, provider.provider_match)):
            rule.is_match("")
        for model in provider.models:
            model.is_match("")
            if model.prices == [] or not all(map(_is_price, Listing(model).all_prices())):
                raise ValueError(f"{model.id} has a missing, negative or infinite price")


def _is_price(value: object) -> bool:
    if isinstance(value, TieredPrices):
        return all(map(_is_price, (value.base, *(step.price for step in value.tiers))))
    return value is None or (isinstance(value, Decimal) and value.is_finite() and value >= 0)
