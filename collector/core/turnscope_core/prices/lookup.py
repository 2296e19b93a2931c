"""Finds who sold a request, and that seller's entry for the model. Nothing is fetched."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from ipaddress import ip_address

from genai_prices.data_snapshot import DataSnapshot, find_provider_by_id
from genai_prices.types import Provider

from turnscope_core.prices.listed import Listing
from turnscope_core.prices.price_list import price_list

# A hosted model of the same name says nothing about what the user's own hardware costs.
_SELF_HOSTED = re.compile(r"ollama|vllm|lm_?studio|llama[._-]?cpp|llamafile")
_LOCAL_OR_FREE_NAME = re.compile(r":(latest|free|\d+(\.\d+)?b)\b|gguf")  # as in deepseek-r1:8b
# Anyone can serve these, at any price or none, so only the seller's own entry counts.
_OPEN_WEIGHTS = re.compile(
    r"gpt-oss|llama|qwen|qwq|gemma|deepseek-(r1|v\d|coder)|mixtral|mistral-nemo|glm-|kimi-k"
    r"|minimax-m|\db\b"
)
# Nobody runs these makers' other models locally, so a local address for them is a proxy.
_HOSTED_ONLY = {"anthropic", "aws", "azure", "google", "openai", "perplexity", "voyageai", "x-ai"}
_LOCAL_NAME = re.compile(r"[^.:]+|.*\.(localhost|local|internal|svc|lan)")
# What instrumentors and LiteLLM call the providers that the list does not recognise by that name.
_PROVIDER_IDS = (
    (re.compile("azure|az\\.ai"), "azure"),
    (re.compile("x[._]?ai$"), "x-ai"),
    (re.compile("moonshot"), "moonshotai"),
    (re.compile("voyage"), "voyageai"),
)
# Strands names no provider, and uses Bedrock by default: us.anthropic.claude-…, amazon.nova-…
_BEDROCK_ID = re.compile(r"([a-z-]+\.)?[a-z]+\.[a-z]")
# Embedding spans seldom name a provider, and the list does not know these by name alone.
_OPENAI_EMBEDDING = re.compile(r"text-embedding-(3|ada)-")
_FIREWORKS_PATH = "accounts/fireworks/models/"
_SELLERS_BY_PATH = {_FIREWORKS_PATH: "fireworks", "@cf/": "cloudflare"}
_RESOURCE_PATH = re.compile(r"^(?:.*/)?models/")
_VERTEX = re.compile(r"vertex|aiplatform|\bprojects/")


@lru_cache(maxsize=4096)
def find_listing(
    provider: str | None, model: str, host: str | None, loaded: bytes | None = None
) -> Listing | None:
    """`host` is the server that the request went to. `loaded` is a list that the user loaded."""
    provider, model = (provider or "").lower(), model.lower()
    if _SELF_HOSTED.search(f"{provider} {model.partition('/')[0]}"):
        return None
    if _LOCAL_OR_FREE_NAME.search(model):
        return None
    prices = price_list(loaded)
    may_be_own_server = bool(host and _is_local(host)) and provider in ("", "openai")
    for seller, name in _candidates(prices, provider, model, host):
        entry = seller and seller.find_model(name, all_providers=prices.providers)
        if not seller or not entry:
            continue
        if may_be_own_server and seller.id not in _HOSTED_ONLY:
            return None
        if not any(entry is own for own in seller.models):  # a reseller has its own service tiers
            entry = replace(entry, price_variants=None)
        listing = Listing(entry)
        return listing.on_vertex() if _VERTEX.search(f"{provider} {model} {host}") else listing
    return None


def _candidates(
    prices: DataSnapshot, provider: str, model: str, host: str | None
) -> Iterator[tuple[Provider | None, str]]:
    """Most specific first. Spans often name a framework, or the wrong maker, as the provider."""
    name = _RESOURCE_PATH.sub("", model)
    route, _, routed = name.partition("/")
    by_path = next((id_ for path, id_ in _SELLERS_BY_PATH.items() if path in model), None)
    named = [
        (_by_address(prices, host), name),
        (_by_name(prices, by_path or provider), name),
    ]
    is_open, is_unnamed = _OPEN_WEIGHTS.search(name), provider in ("", "litellm")
    # Under another seller, what precedes an open model's name is its maker.
    if routed and (not is_open or is_unnamed or provider == route):
        named.append((_by_name(prices, route), routed))
    for seller, spelling in named:
        if seller and seller.id == "fireworks":
            yield seller, _FIREWORKS_PATH + spelling.rpartition("/")[2]
        # "openai" is also what any server that speaks OpenAI's protocol is called.
        if not (is_open and seller and seller.id == "openai"):
            yield seller, spelling
    if not routed and _BEDROCK_ID.match(name):
        yield _by_name(prices, "aws"), name
    elif _OPENAI_EMBEDDING.match(name):
        yield _by_name(prices, "openai"), name
    elif not is_open or (is_unnamed and not host and not routed):
        bare = name.rpartition("/")[2]
        with suppress(LookupError):
            yield prices.find_provider(bare, None, None), bare


def _by_name(prices: DataSnapshot, name: str) -> Provider | None:
    known = next((id_ for pattern, id_ in _PROVIDER_IDS if pattern.match(name)), name)
    # As in together_ai, and in the Vercel AI SDK's groq.chat.
    spellings = (known, re.sub(r"[_-]?ai$", "", known.partition(".")[0])) if name else ()
    return next(filter(None, (find_provider_by_id(prices.providers, s) for s in spellings)), None)


def _by_address(prices: DataSnapshot, host: str | None) -> Provider | None:
    with suppress(LookupError):
        return prices.find_provider(None, None, f"https://{host}/") if host else None
    return None


def _is_local(host: str) -> bool:
    try:
        return not ip_address(host).is_global
    except ValueError:
        return bool(_LOCAL_NAME.fullmatch(host))
