"""More real clients give the numbers, agents and sessions that their scripted model saw."""

import pytest

from tests.support.recordings import CLIENTS
from tests.support.traces import KEY, Tables
from turnscope_core.settings import Settings
from turnscope_ingest.dialects import annotate


@pytest.fixture(scope="module")
def recorded():
    return Tables(annotate(CLIENTS.source(), key=KEY, settings=Settings()))


@pytest.mark.parametrize("scenario", CLIENTS.truth)
def test_turns_match_the_ledger(recorded, scenario):
    CLIENTS.assert_true_turns(recorded, scenario)


def test_calls_under_an_overwritten_parent_are_read_from_their_raw_requests(recorded):
    found = CLIENTS.rows(recorded, "litellm/chained", "input_tokens, cached_input_tokens", "passes")
    assert found == [(1101, 0), (1168, 576), (1235, 608)]


def test_an_unknown_clients_embeddings_are_charged_to_their_tool(recorded):
    columns = "purpose, tool, model, input_tokens, cost_usd"
    found = CLIENTS.rows(recorded, "mlflow", columns, "charges", "purpose <> 'pass'")
    charge = ("embedding", "get_weather", "text-embedding-3-small", 17, pytest.approx(17 * 0.02e-6))
    assert found == [charge] * 10


@pytest.mark.parametrize("scenario", ["adk/code", "adk/code_schema1"])
def test_a_run_of_code_is_a_tool_call_of_the_pass_that_wrote_it(recorded, scenario):
    columns = "pass_index, status, args_fingerprint is not null and result_fingerprint is not null"
    assert CLIENTS.rows(recorded, scenario, columns, "tool_calls") == [
        (1, "error", True),
        (2, "ok", True),
    ]
