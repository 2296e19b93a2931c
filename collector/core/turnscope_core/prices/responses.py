"""Reads what changes a request's price from a provider's own response."""

from typing import Any

from turnscope_core.prices.usage import MODALITIES, billed_searches, modality_counts, tier_name

_GEMINI_DETAILS = {
    "input": ("prompt_tokens_details", "tool_use_prompt_tokens_details"),
    "cached": ("cache_tokens_details",),
    "output": ("candidates_tokens_details",),
}
_OPENAI_DETAILS = {
    "input": ("prompt_tokens_details", "input_tokens_details", "input_token_details"),
    "output": ("completion_tokens_details", "output_tokens_details", "output_token_details"),
}


def billing_details(response: object) -> dict[str, Any]:
    """The fields of `Usage` that a response shows, beyond its token totals.

    It may be parsed JSON or a client's object. OpenAI, Anthropic and Gemini each name these
    differently, so one reading serves all three.
    """
    usage = _get(response, "usage_metadata") or _get(response, "usage")
    usage = usage or _get(response, "token_usage")
    tiers = (
        _get(usage, "speed") == "fast" and "fast",
        *(_get(usage, name) for name in ("traffic_type", "service_tier")),
        _get(response, "service_tier"),
    )
    grounding = _get(next(iter(_list(response, "candidates")), response), "grounding_metadata")
    queries = (_list(grounding, f"{kind}_search_queries") for kind in ("web", "image"))
    lifetimes = _get(usage, "cache_creation") or _get(
        _get(usage, "prompt_tokens_details"), "cache_creation_token_details"
    )
    details = {
        "service_tier": next(
            filter(None, (tier_name(t) for t in tiers if isinstance(t, str))), None
        ),
        "cache_write_1h_tokens": _count(lifetimes, "ephemeral_1h_input_tokens"),
        "search_queries": billed_searches(*([str(query) for query in each] for each in queries))
        or _count(_get(usage, "server_tool_use"), "web_search_requests")
        or None,
        "reported_cost_usd": _number(usage, "cost") or None,
    }
    for side in MODALITIES:
        details |= modality_counts(side, _modalities(usage, side))
    return {name: value for name, value in details.items() if value is not None}


def _modalities(usage: object, side: str) -> list[tuple[str, int | None]]:
    listed = (each for name in _GEMINI_DETAILS[side] for each in _list(usage, name))
    named = filter(None, (_get(usage, name) for name in _OPENAI_DETAILS.get(side, ())))
    pairs = [(_get(each, "modality"), _count(each, "token_count")) for each in listed]
    pairs += [(m, _count(each, f"{m}_tokens")) for each in named for m in MODALITIES[side]]
    return [pair for pair in pairs if isinstance(pair[0], str) and pair[1] is not None]


def _get(holder: object, name: str) -> Any:
    if not isinstance(holder, dict):
        return getattr(holder, name, None)
    # Google's clients for JavaScript and Java write names in camel case.
    first, *rest = name.split("_")
    return holder.get(name, holder.get(first + "".join(map(str.capitalize, rest))))


def _list(holder: object, name: str) -> list[Any]:
    return value if isinstance(value := _get(holder, name), list) else []


def _number(holder: object, name: str) -> float | None:
    value = _get(holder, name)
    return value if isinstance(value, int | float) and 0 <= value < 1e12 else None


def _count(holder: object, name: str) -> int | None:
    return None if (value := _number(holder, name)) is None else int(value)
