"""Requests whose price depends on more than their token totals, from spans to dollars."""

import random
from datetime import datetime

import duckdb
import genai_prices
import pytest

from tests.support.traces import Trace, tables
from turnscope_analysis.derive import Models
from turnscope_core.prices import PriceBook, Usage
from turnscope_core.settings import Settings

DAY = datetime(2026, 12, 10, 12)
USAGE = "gen_ai.usage."
RESPONSE = "gcp.vertex.agent.llm_response"
IMAGE = [{"modality": "IMAGE", "token_count": 1120}]
ONE_HOUR = {"usage": {"cache_creation": {"ephemeral_1h_input_tokens": 50_000}}}
ANTHROPICS_HOUR = "anthropic.usage.cache_creation.ephemeral_1h_input_tokens"
SPOKEN = {"completion_tokens_details": {"audio_tokens": 1000}}
ONLY_TEXT = {
    "model_version": "gemini-3-pro-image-preview",
    "usage_metadata": {"candidates_tokens_details": [{"modality": "TEXT", "token_count": 100}]},
}
VERCELS = "ai.response.providerMetadata"
GROUNDED = {"google": {"groundingMetadata": {"webSearchQueries": ["a", "b"]}}}
LANGCHAINS_USAGE = {"input_token_details": {"flex": 2000, "flex_cache_read": 8000}}
LANGCHAINS_RESULT = {
    "llm_output": {"token_usage": {"total_tokens": 11_000}, "service_tier": "flex"}
}
DRAWN = {"acme.usage": {"candidatesTokensDetails": [{"modality": "IMAGE", "tokenCount": 1120}]}}
WRITTEN = {USAGE + "cache_creation.input_tokens": 50_000}


def searches(*queries):
    return {RESPONSE: {"grounding_metadata": {"web_search_queries": queries}}}


def chat(provider, model, tokens, extra):
    trace = Trace(DAY)
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": model,
        **dict(zip((USAGE + "input_tokens", USAGE + "output_tokens"), tokens, strict=False)),
        **extra,
    }
    trace.span(f"chat {model}", 0, 1, attributes)
    return trace


FLEX, PRIORITY = ({"openai.response.service_tier": tier} for tier in ("flex", "priority"))
PRO_IMAGE, SONNET, TOKENS = "gemini-3-pro-image-preview", "claude-sonnet-4-5", (10_000, 1000)
# The provider, the model, input and output tokens, other attributes, then the cost.
PRICED = [
    ("gemini", PRO_IMAGE, (100, 1120), {USAGE + "image.output_tokens": 1120}, 0.1346),
    (
        "gemini",
        PRO_IMAGE,
        (100, 1120),
        {RESPONSE: {"usage_metadata": {"candidates_tokens_details": IMAGE}}},
        0.1346,
    ),
    ("openai", "gpt-image-1", (100, 1000), {USAGE + "image.output_tokens": 1000}, 0.0405),
    ("openai", "gpt-realtime", TOKENS, {"llm.token_count.completion_details.audio": 1000}, 0.104),
    ("vertex_ai", "gemini-2.5-flash", (10_000, 0), {USAGE + "audio.input_tokens": 10_000}, 0.01),
    ("gemini", "gemini-3.5-flash", (10_000, 0), {USAGE + "audio.input_tokens": 10_000}, 0.015),
    ("anthropic", SONNET, (50_100, 100), WRITTEN, 0.1893),
    ("anthropic", SONNET, (50_100, 100), WRITTEN | {"output.value": ONE_HOUR}, 0.3018),
    ("anthropic", SONNET, (50_100, 100), WRITTEN | {ANTHROPICS_HOUR: 50_000}, 0.3018),
    ("anthropic", SONNET, (50_100, 100), WRITTEN | {"acme.usage": ONE_HOUR["usage"]}, 0.3018),
    ("openai", "gpt-audio", TOKENS, {"acme.usage": SPOKEN}, 0.089),
    ("openai", "gpt-audio", TOKENS, {"output.value": {"usage": SPOKEN}}, 0.089),
    ("gemini", PRO_IMAGE, (100, 100), {RESPONSE: ONLY_TEXT}, 0.0014),
    ("openai", "gpt-5", TOKENS, {"acme.response.service_tier": "flex"}, 0.01125),
    ("anthropic", SONNET, (50_100, 100), WRITTEN | {VERCELS: {"anthropic": ONE_HOUR}}, 0.3018),
    ("google", "gemini-2.5-flash", (1000, 280), {VERCELS: GROUNDED}, 0.036),
    ("openai", "gpt-5", TOKENS, {VERCELS: {"openai": {"serviceTier": "flex"}}}, 0.01125),
    ("openai", "gpt-5", TOKENS, {"acme.usage": {"service_tier": "flex"}}, 0.01125),
    ("openai", "gpt-5", TOKENS, {"acme.usage_metadata": LANGCHAINS_USAGE}, 0.00675),
    ("openai", "gpt-5", TOKENS, {"output.value": LANGCHAINS_RESULT}, 0.01125),
    ("openai", "gpt-5", TOKENS, {"llm.openai.service_tier": "flex"}, 0.01125),
    ("openai", "gpt-audio", TOKENS, {"acme.usage": {"output_audio_tokens": 1000}}, 0.089),
    ("gemini", PRO_IMAGE, (100, 1120), DRAWN, 0.1346),
    # A model's reply, an app's own words and a limit are no part of the bill.
    ("openai", "gpt-5", TOKENS, {"output.value": {"service_tier": "priority"}}, 0.0225),
    ("openai", "gpt-5", TOKENS, {"customer.service_tier": "priority"}, 0.0225),
    ("anthropic", SONNET, TOKENS, {"acme.max_web_search_requests": 5}, 0.045),
    ("openai", "gpt-5", TOKENS, FLEX, 0.01125),
    ("openai", "gpt-5", TOKENS, PRIORITY, 0.045),
    ("openai", "gpt-5", TOKENS, {"llm.invocation_parameters": {"service_tier": "flex"}}, 0.01125),
    ("openai", "gpt-5", TOKENS, {"openai.request.service_tier": "auto"}, 0.0225),
    (
        "openai",
        "gpt-5",
        TOKENS,
        {"openai.request.service_tier": "priority", "openai.response.service_tier": "default"},
        0.0225,
    ),
    (
        "vertex_ai",
        "gemini-4-neon",
        TOKENS,
        {RESPONSE: {"usageMetadata": {"trafficType": "ON_DEMAND_PRIORITY"}}},
        0.081,
    ),
    ("gemini", "gemini-2.5-flash", (1000, 280), searches(*"abcde"), 0.036),
    ("gemini", "gemini-2.5-flash", (1000, 280), searches(""), 0.001),
    ("gemini", "gemini-3-flash-preview", (1000, 500), searches("a", "a", "", ""), 0.016),
    ("gemini", "gemini-3-flash-preview", (1000, 500), searches("a", "b"), 0.03),
    ("fireworks", "accounts/fireworks/models/deepseek-r1-0528", TOKENS, {}, 0.038),
    ("vertex_ai", "gemini-2.5-pro", TOKENS, {}, 0.0225),
    ("gemini", "gemini-2.5-pro", TOKENS, {}, 0.01125),
    ("openai", "gpt-5", TOKENS, {"operation.cost": 9.0}, 0.0225),
]
PARTLY_PRICED = [
    ("gemini", PRO_IMAGE, (100, 1120), {}, 0.01364),
    ("openai", "gpt-4o", TOKENS, FLEX, 0.035),
    ("azure.ai.openai", "gpt-5", TOKENS, PRIORITY, 0.0225),
    ("openai", "gpt-4o-audio-preview", TOKENS, {USAGE + "audio.input_tokens": 500}, 0.035),
    ("gemini", "gemini-2.5-flash", TOKENS, {USAGE + "image.output_tokens": 500}, 0.0055),
]


def test_each_kind_of_request_has_its_price_and_keeps_it_when_repriced():
    cases = {chat(*case[:4]): (case[4], case in PARTLY_PRICED) for case in PRICED + PARTLY_PRICED}
    found = tables(*cases)
    rows = found.rows("select trace_id, round(cost_usd, 9), is_partly_priced from passes")
    assert {row[0]: row[1:] for row in rows} == {t.trace_id: want for t, want in cases.items()}
    again = Models(duckdb.connect()).reprice(found.stored, Settings())
    assert again == found.stored


@pytest.mark.parametrize(
    ("tokens", "extra", "expected"),
    [
        ((300, 100), {"llm.cost.total": 0.4}, (0.4, 0.3, "reported", True)),
        ((), {"gen_ai.cost.total_cost": 0.4}, (0.4, 0, "reported", True)),
        ((1, 1), {"langfuse.observation.cost_details": {"total": 2}}, (2, 1, "reported", True)),
        ((300, 100), {"acme.totalCostUsd": 0.4}, (0.4, 0.3, "reported", True)),
        ((300, 100), {"acme.usage.cost": 0.4}, (0.4, 0.3, "reported", True)),
        ((300, 100), {"acme.usage": {"cost": 0.4}}, (0.4, 0.3, "reported", True)),
        ((300, 100), {"a.max_cost_usd": 1, "a.input_cost_usd": 1}, (None, None, None, False)),
        ((300, 100), {"litellm.cost.total": 0.0}, (None, None, None, False)),
        ((300, 100), {"operation.cost": "much"}, (None, None, None, False)),
    ],
)
def test_a_reported_cost_stands_in_for_a_missing_price(tokens, extra, expected):
    sql = """
        select round(turns.cost_usd, 9), round(input_cost_usd, 9), cost_source, is_priced
        from turns join charges using (turn_id)
    """
    assert tables(chat("acme", "house-model", tokens, extra)).rows(sql) == [expected]


def test_only_the_host_of_a_server_is_kept():
    trace = chat("openai", "gpt-oss-20b", TOKENS, {"server.address": "http://me:key@box:80/v1"})
    assert tables(trace).rows("select server_address, cost_usd from charges") == [("box", None)]


def test_sql_and_python_agree_on_random_details_even_when_they_do_not_add_up():
    models = ["gemini-2.5-flash", PRO_IMAGE, "gpt-realtime", "gpt-5", SONNET, "gemini-embedding-2"]
    choose, book, traces, expected = random.Random(5), PriceBook(), [], {}
    counts = [name for name in Usage._fields if name.endswith(("_tokens", "_queries"))]
    for _ in range(300):
        model = choose.choice([*models, "house-model"])
        usage = Usage(
            **{name: choose.choice([None, 0, choose.randrange(900)]) for name in counts},
            service_tier=choose.choice([None, "standard", "flex", "batch"]),
            reported_cost_usd=choose.choice([None, 0.25]),
        )._replace(input_tokens=choose.randrange(1800, 4000))
        traces.append(trace := Trace(DAY))
        trace.own("pass", 0, 1, model=model, **usage._asdict())
        cost, is_partial = book.price(None, model, DAY, usage)
        expected[trace.trace_id] = (cost and pytest.approx(cost), is_partial)
    rows = tables(*traces).rows("select trace_id, cost_usd, is_partly_priced from charges")
    assert {row[0]: row[1:] for row in rows} == expected


@pytest.mark.parametrize(
    "model", ["gpt-realtime", "gemini-3.1-flash-lite", "gemini-4-live", SONNET]
)
def test_genai_prices_agrees_on_modalities_and_cache_lifetimes(model):
    same = {
        "input_tokens": 9000,
        "cache_write_tokens": 700,
        "cache_write_1h_tokens": 300,
        "input_audio_tokens": 2000,
        "input_image_tokens": 1000,
        "output_tokens": 800,
        "output_audio_tokens": 500,
    }
    ours = Usage(**same, cached_input_tokens=900, cached_audio_tokens=400, cached_image_tokens=100)
    theirs = genai_prices.Usage(
        **same, cache_read_tokens=900, cache_audio_read_tokens=400, cache_image_read_tokens=100
    )
    listed = genai_prices.calc_price(theirs, model, genai_request_timestamp=DAY).total_price
    assert PriceBook().cost(None, model, DAY, ours) == pytest.approx(float(listed))
