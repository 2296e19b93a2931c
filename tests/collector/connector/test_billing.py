"""What the connector reads of a request's price. Its report and the store must agree."""

import json
from pathlib import Path

import pytest
from google import genai
from google.adk.agents import LlmAgent
from google.adk.agents.context_cache_config import ContextCacheConfig
from google.adk.models import Gemini, LlmResponse
from google.genai import types

from tests.support.adk import Chat, Script, usage
from turnscope import TurnscopeError
from turnscope_agent.recorder.charges import provider_of


def reply(tokens, **more):
    return LlmResponse(content=types.ModelContent("hi"), usage_metadata=tokens, **more)


def cost_of(model, **settings):
    chat = Chat(LlmAgent(name="helper", model=model), **settings)
    chat.say()
    [stored] = chat.rows("select cost_usd from turns")
    assert stored["cost_usd"] == pytest.approx(chat.report.cost_usd)
    return chat.report.cost_usd


IMAGE = [{"modality": "IMAGE", "token_count": 1120}, {"modality": "TEXT", "token_count": 10}]
AUDIO = [{"modality": "AUDIO", "token_count": 600}]
SEARCHES = {"web_search_queries": ["a", "a", "", ""]}


@pytest.mark.parametrize(
    ("model", "response", "dollars"),
    [
        (
            "gemini-3-pro-image-preview",
            reply(usage(100, 1130, candidates_tokens_details=IMAGE)),
            0.13472,
        ),
        ("gemini-2.5-flash-lite", reply(usage(1000, 0, prompt_tokens_details=AUDIO)), 0.00022),
        ("gemini-4-neon", reply(usage(10_000, 1000, traffic_type="ON_DEMAND_FLEX")), 0.0225),
        ("gemini-3-flash-preview", reply(usage(1000, 500), grounding_metadata=SEARCHES), 0.016),
    ],
)
def test_what_the_response_shows(model, response, dollars):
    assert cost_of(Script(response, model=model)) == pytest.approx(dollars)


@pytest.mark.parametrize(("seconds", "dollars"), [(1800, 0.1893), (3600, 0.3018)])
def test_claudes_cache_writes_are_priced_by_the_lifetime_that_was_asked_for(seconds, dollars):
    class Caching(Script):
        async def generate_content_async(self, llm_request, stream=False):
            response = reply(usage(50_100, 100))
            vars(response.usage_metadata)["cache_creation_input_tokens"] = 50_000
            yield response

    app = {"context_cache_config": ContextCacheConfig(ttl_seconds=seconds)}
    assert cost_of(Caching(model="claude-sonnet-4-5"), app=app) == pytest.approx(dollars)


def test_a_local_server_gives_an_open_model_no_price():
    class Served(Script):
        base_url: str = "http://localhost:8000/v1"

    assert cost_of(Served("hi", model="deepseek-r1")) is None


def test_a_model_whose_own_client_uses_vertex_is_billed_by_vertex():
    client = genai.Client(vertexai=True, api_key="not-a-key")
    model = Gemini(model="gemini-2.5-pro")
    assert provider_of(model) == "gemini"
    vars(model)["client"] = client
    assert provider_of(model) == "vertex_ai"


def test_a_loaded_list_comes_from_the_store_or_from_a_variable(cli, monkeypatch):
    model = {"id": "new", "match": {"equals": "gpt-99"}, "prices": {"input_mtok": 7}}
    provider = {"id": "openai", "name": "OpenAI", "api_pattern": "none", "models": [model]}
    Path("new.json").write_text(json.dumps([provider]))
    cli("prices", "--store", "store", "--file", "new.json")
    assert cost_of(Script(reply(usage(10**6, 0)), model="gpt-99")) == 7
    monkeypatch.setenv("TURNSCOPE_PRICE_LIST", "absent.json")
    with pytest.raises(TurnscopeError, match=r"absent\.json.*TURNSCOPE_PRICE_LIST"):
        Chat(LlmAgent(name="helper", model=Script("hi")))
