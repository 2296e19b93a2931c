"""What changes a request's price beyond its token totals, in any convention's spelling."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from turnscope_core.prices.usage import (
    MODALITIES,
    billed_searches,
    host_name,
    modality_counts,
    tier_name,
)
from turnscope_ingest.dialects.columns import Column, Texts
from turnscope_ingest.dialects.dialect import Dialect, Facts, Span
from turnscope_ingest.dialects.payloads import parsed

# What dialects may give beside the typed columns, for `normalised` alone.
HINTS = pa.schema([("requested_tier", pa.string()), ("estimated_cost_usd", pa.float64())])

_USAGE = "gen_ai.usage."
# A provider's own request or response, least telling first: a response says which tier served it.
_PAYLOADS = (
    "llm.invocation_parameters",
    "output.value",
    "gcp.vertex.agent.llm_response",
)
_COSTS = "langfuse.observation.cost_details"
# Most payloads have none of these, and looking is far quicker than parsing.
_SIGNS = ("AUDIO", "IMAGE", "VIDEO", "_tier", "Tier", "traffic", "ueries", "_1h_", "web_search")
_GEMINI_DETAILS = {
    "input": ("prompt_tokens_details", "tool_use_prompt_tokens_details"),
    "cached": ("cache_tokens_details",),
    "output": ("candidates_tokens_details",),
}


def _modality_keys(side: str, modality: str) -> tuple[str, ...]:
    """OpenTelemetry's name, then those of Pydantic AI, LiveKit and OpenInference."""
    if side == "cached":
        names = ["{}.cache_read.input_tokens", "details.cache_{}_read_tokens"]
        return tuple(_USAGE + n.format(modality) for n in [*names, "details.{}_cache_tokens"])
    gemini, openai = ("prompt", "prompt") if side == "input" else ("candidates", "completion")
    return (
        f"{_USAGE}{modality}.{side}_tokens",
        f"{_USAGE}details.{side}_{modality}_tokens",
        f"{_USAGE}details.{modality}_{gemini}_tokens",
        f"{_USAGE}{side}_{modality}_tokens",
        f"llm.token_count.{openai}_details.{modality}",
    )


def _inspect(span: Span) -> Facts:
    if span.role not in ("model", "model_wrapper"):
        return {}
    facts: Facts = {}
    for key in _PAYLOADS:
        text = span.attributes.get(key, "")
        if any(sign in text for sign in _SIGNS):
            found = _from_payload(parsed(text, dict[str, Any]))
            if key == "llm.invocation_parameters":  # what was asked for, not what was served
                found = {"requested_tier": found.get("service_tier")}
            facts |= {name: value for name, value in found.items() if value}
    if total := _number(parsed(span.attributes.get(_COSTS), dict[str, Any]), "total"):
        facts["reported_cost_usd"] = total
    return facts


def _from_payload(payload: object) -> Facts:
    """OpenAI, Anthropic and Gemini each name these differently, so one reading serves all three."""
    usage = _get(payload, "usage_metadata") or _get(payload, "usage")
    tiers = (
        _get(usage, "speed") == "fast" and "fast",
        *(_get(usage, name) for name in ("traffic_type", "service_tier")),
        _get(payload, "service_tier"),
    )
    grounded = next(iter(_list(payload, "candidates")), payload)
    grounding = _get(grounded, "grounding_metadata")
    queries = (_list(grounding, f"{kind}_search_queries") for kind in ("web", "image"))
    facts: Facts = {
        "service_tier": next((t for t in tiers if isinstance(t, str) and tier_name(t)), None),
        "cache_write_1h_tokens": _number(
            _get(usage, "cache_creation"), "ephemeral_1h_input_tokens"
        ),
        "search_queries": billed_searches(*([str(query) for query in each] for each in queries))
        or _number(_get(usage, "server_tool_use"), "web_search_requests"),
    }
    for side, names in _GEMINI_DETAILS.items():
        details = (detail for name in names for detail in _list(usage, name))
        counts = ((str(_get(d, "modality")), int(_number(d, "token_count"))) for d in details)
        facts |= modality_counts(side, counts)
    return facts


def _get(holder: object, name: str) -> Any:
    """Google's clients for JavaScript and Java write names in camel case."""
    if not isinstance(holder, dict):
        return None
    first, *rest = name.split("_")
    return holder.get(name, holder.get(first + "".join(map(str.capitalize, rest))))


def _list(holder: object, name: str) -> list[Any]:
    return value if isinstance(value := _get(holder, name), list) else []


def _number(holder: object, name: str) -> float:
    """0 for what is missing or absurd."""
    value = _get(holder, name)
    return value if isinstance(value, int | float) and 0 < value < 1e12 else 0


def normalised(columns: dict[str, Column], texts: Texts) -> dict[str, Column]:
    """One spelling for a tier and a server, and no cost that only stands for "unknown"."""
    changed: dict[str, Column] = {}
    for name in ("requested_tier", "service_tier"):
        if name in columns:
            tiers = texts.map(columns[name], tier_name)
            changed["service_tier"] = np.where(tiers == 0, changed.get("service_tier", 0), tiers)
    if "server_address" in columns:
        changed["server_address"] = texts.map(columns["server_address"], host_name)
    if (costs := columns.get("estimated_cost_usd")) is not None:
        # LiteLLM and others write 0 for a model that they have no price for.
        stated = columns.get("reported_cost_usd", np.nan)
        changed["reported_cost_usd"] = np.where(costs > 0, costs, stated)
    return changed


BILLING = Dialect(
    name="billing",
    classify=lambda span: None,
    keys={
        **{
            f"{side}_{modality}_tokens": _modality_keys(side, modality)
            for side, modalities in MODALITIES.items()
            for modality in modalities
        },
        "cache_write_1h_tokens": (
            _USAGE + "cache_creation.ephemeral_1h_input_tokens",
            _USAGE + "cache_creation.ephemeral_1h.input_tokens",
            _USAGE + "details.ephemeral_1h_input_tokens",
            _USAGE + "details.cache_write_1h_tokens",
        ),
        "search_queries": (
            _USAGE + "server_tool_use.web_search_requests",
            _USAGE + "details.web_search_requests",
        ),
        "service_tier": (
            "openai.response.service_tier",
            "gen_ai.openai.response.service_tier",
            "gen_ai.response.service_tier",
            _USAGE + "service_tier",
        ),
        "requested_tier": (
            "openai.request.service_tier",
            "gen_ai.openai.request.service_tier",
            "gen_ai.request.service_tier",
        ),
        "server_address": ("server.address", "gen_ai.openai.api_base", "openai.api_base"),
        "estimated_cost_usd": (
            _USAGE + "cost",
            _USAGE + "cost_usd",
            _USAGE + "total_cost",
            "gen_ai.cost.total_cost",
            "litellm.cost.total",
            "llm.cost.total",
            "operation.cost",
            "cost_usd",
        ),
    },
    inspect=_inspect,
    reads=re.compile("|".join(f"{re.escape(key)}$" for key in (*_PAYLOADS, _COSTS))),
)
