"""Real frameworks' spans give the numbers that their scripted model counted."""

import duckdb
import pytest

from tests.support.recordings import FRAMEWORKS
from tests.support.traces import Tables
from turnscope_analysis.derive import Models
from turnscope_core.settings import Settings
from turnscope_ingest.dialects import annotate, is_content

TRUTH, rows = FRAMEWORKS.truth, FRAMEWORKS.rows


@pytest.fixture(scope="module")
def recorded():
    return Tables(annotate(FRAMEWORKS.source(), key=b"test", settings=Settings()))


@pytest.mark.parametrize("scenario", TRUTH)
def test_turns_match_the_ledger(recorded, scenario):
    FRAMEWORKS.assert_true_turns(recorded, scenario)


@pytest.mark.parametrize("scenario", [name for name in TRUTH if name.endswith("/runaway")])
def test_a_loop_is_proven_through_each_frameworks_envelope(recorded, scenario):
    assert rows(recorded, scenario, "loop_kind, loop_tool") == [("repeat", "check_job")]


@pytest.mark.parametrize("scenario", [name for name in TRUTH if name.endswith("/tool_error")])
def test_a_handled_tool_error_shows_and_only_the_last_pass_is_terminal(recorded, scenario):
    calls = rows(recorded, scenario, "pass_index, status", "tool_calls", "tool = 'get_weather'")
    assert calls == [(1, "error"), (2, "ok")]
    assert rows(recorded, scenario, "is_terminal", "passes") == [(False,), (False,), (True,)]
    assert rows(recorded, scenario, "session_id, agent, unpriced_passes") == [
        ("sess-tool_error", "weather_agent", 0)
    ]


@pytest.mark.parametrize("shape", ["adk-2.17.1", "adk-2.17.1-schema1"])
def test_an_agent_tools_passes_keep_their_own_agent_and_tools(recorded, shape):
    scenario = f"{shape}/agent_tool"
    assert rows(recorded, scenario, "agent, tool_call_count, is_terminal", "passes") == [
        ("support", 1, False),
        ("researcher", 1, False),
        ("researcher", 0, True),
        ("support", 0, True),
    ]


def test_model_time_ends_where_the_tools_start_though_the_span_goes_on(recorded):
    first, *_ = rows(recorded, "adk-1.40.0/transfer", "agent, model_latency_ms", "passes")
    (transfer_after_ms,) = recorded.rows(
        "select date_diff('microsecond', p.started_at, t.started_at) / 1000 from passes p "
        "join tool_calls t using (turn_id, pass_index) where tool = 'transfer_to_agent'"
    )[0]
    assert first == ("triage", transfer_after_ms)


def test_client_retries_and_fall_backs_are_attempts_of_one_pass(recorded):
    folder = "adk-2.10.0-instrumentor"
    assert rows(recorded, f"{folder}/gemini_client_retry", "attempts", "passes") == [(3,), (1,)]
    assert rows(recorded, f"{folder}/gemini_fallback_model", "attempts, model", "passes") == [
        (2, "gemini-2.5-flash")
    ]


def test_every_attribute_that_quotes_the_conversation_is_known_as_content(recorded):
    quoting = recorded.rows(
        "select distinct entry.key from (select unnest(map_entries(attributes)) entry from spans) "
        "where regexp_matches(entry.value, 'Pariss|helpful assistant|21 degrees|A17|private_')"
    )
    assert len(quoting) > 20
    assert [key for (key,) in quoting if not is_content(key)] == []


def test_a_graph_with_no_agent_names_its_turns_and_an_interrupted_tool_is_paused(recorded):
    scenario = "langgraph_openinference/interrupt_in_tool"
    assert rows(recorded, scenario, "agent") == [("LangGraph",), ("LangGraph",)]
    assert rows(recorded, scenario, "status", "tool_calls") == [("paused",), ("ok",)]


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("db.query.retrieved_documents", True),
        ("db.query.result.0.document", True),
        ("db.search.result.entity", True),
        ("db.chroma.query.where_document", True),
        ("pinecone.query.filter", True),
        ("mcp.request.argument", True),
        ("mcp.response.value", True),
        ("input.images.0.image.url", True),
        ("audio.transcript", True),
        ("db.chroma.query.n_results", False),
        ("input.mime_type", False),
    ],
)
def test_retrieved_and_attached_data_is_content(key, expected):
    assert is_content(key) == expected


def test_a_batch_gets_the_same_rows_whatever_came_before_it(recorded):
    """Models are skipped on the strength of earlier batches, such as this empty one."""
    spans, models = recorded.con.table("spans").to_arrow_table(), Models(duckdb.connect())
    models.derive(spans.slice(0, 0), Settings())
    found = models.derive(spans, Settings())
    for name, rows in recorded.stored.items():
        assert sorted(map(str, found[name].to_pylist())) == sorted(map(str, rows.to_pylist()))
    assert not any(map(len, models.derive(spans.slice(0, 0), Settings()).values()))
