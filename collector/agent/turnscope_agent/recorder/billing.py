"""What changes a request's price beyond its token totals, as fields of `Usage`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.genai.types import GenerateContentResponseUsageMetadata, ModalityTokenCount

from turnscope_agent import adk
from turnscope_core.errors import TurnscopeError
from turnscope_core.prices import PriceBook
from turnscope_core.prices.usage import host_name, modality_counts, tier_name
from turnscope_core.settings import PRICE_LIST, Settings


def load_prices(settings: Settings, destination: str | None) -> PriceBook:
    """With the list that TURNSCOPE_PRICE_LIST names, or else the one in a store's folder."""
    # This import is slow, so it is done at set-up and not inside a turn.
    from turnscope_core.prices.lookup import find_listing

    named = os.environ.get("TURNSCOPE_PRICE_LIST")
    in_store = destination and "://" not in destination and Path(destination, PRICE_LIST)
    loaded = None
    if named or (in_store and os.path.isfile(in_store)):  # noqa: PTH113 (which never raises)
        file = Path(named or str(in_store))
        try:
            loaded = file.read_bytes()
        except OSError as error:
            raise TurnscopeError(
                f"Cannot read the price list {file}: {error.strerror}. Check TURNSCOPE_PRICE_LIST."
            ) from None
    find_listing(None, "", None, loaded)  # reads the list, and refuses a bad one
    return PriceBook(replace(settings, price_list=loaded))


def requested_details(
    model: BaseLlm, settings: dict[str, Any], request: LlmRequest | None
) -> dict[str, Any]:
    details = {}
    if address := adk.server_of(model, settings):
        details["server_address"] = host_name(address)
    if any(asked := adk.requested_tiers(settings, request)) and (tier := _tier(*asked)):
        details["service_tier"] = tier
    return details


def served_details(usage: GenerateContentResponseUsageMetadata) -> dict[str, Any]:
    details: dict[str, Any] = {}
    if usage.prompt_tokens_details or usage.tool_use_prompt_tokens_details:
        counts = (usage.prompt_tokens_details or []) + (usage.tool_use_prompt_tokens_details or [])
        details |= modality_counts("input", map(_pair, counts))
    if usage.cache_tokens_details:
        details |= modality_counts("cached", map(_pair, usage.cache_tokens_details))
    if usage.candidates_tokens_details:
        details |= modality_counts("output", map(_pair, usage.candidates_tokens_details))
    if any(served := (usage.traffic_type, adk.served_tier(usage))) and (tier := _tier(*served)):
        details["service_tier"] = tier
    return details


def _pair(count: ModalityTokenCount) -> tuple[str, int | None]:
    return count.modality or "", count.token_count


def _tier(*reported: object) -> str | None:
    """The first that names one. Google's enums are strings."""
    for each in reported:
        if isinstance(each, str) and (name := tier_name(each)):
            return name
    return None
