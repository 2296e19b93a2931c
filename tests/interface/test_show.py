import json

import pytest

from tests.support.traces import Trace, fill

NAME = "[red]get\x1b[2J"


@pytest.fixture(scope="module")
def looping(tmp_path_factory):
    trace, pair = Trace(), Trace()
    trace.adk_turn([[(NAME, {"id": 1}, "late")]] * 6 + [[]])
    pair.adk_turn([[]], start=5000)
    pair.adk_turn([[]], start=6000)
    return fill(tmp_path_factory.mktemp("show") / "store", trace, pair), trace, pair


def test_repeats_fold_into_one_row_and_names_stay_text(cli, looping):
    store, trace, _ = looping
    lines = cli("show", trace.trace_id, "--store", store).stdout.splitlines()
    assert lines[3] == (
        "Runaway: [red]get\\x1b[2J ×6 with the same arguments and result; $0.0032 wasted."
    )
    (folded,) = (" ".join(line.split()) for line in lines if "2–6" in line)
    assert folded == (
        "2–6 gemini-2.5-flash 6,500 – 500 300 ms 150 ms $0.0032 [red]get\\x1b[2J ×5, repeated"
    )
    assert lines[-1].startswith("Turn after: ")
    assert cli("show", trace.trace_id, "--all", "--store", store).stdout.count("repeated") == 5


def test_json_holds_every_pass_and_the_start_of_an_id_is_enough(cli, looping):
    store, trace, _ = looping
    turn = json.loads(cli("show", trace.trace_id, "--format", "json", "--store", store).stdout)
    assert [len(each["tool_calls"]) for each in turn["passes"]] == [1] * 6 + [0]
    assert turn["started_at"] == "2026-03-02T09:00:00Z"
    assert turn["turn_id"] in cli("show", turn["turn_id"][:8].upper(), "--store", store).stdout


def test_an_unknown_or_ambiguous_id_says_what_to_do(cli, looping):
    store, _, pair = looping
    unknown, ambiguous = (cli("show", each, "--store", store) for each in ("x'--", pair.trace_id))
    assert (unknown.exit_code, ambiguous.exit_code) == (1, 1)
    assert "List the latest with" in unknown.stderr
    assert "matches several turns" in ambiguous.stderr


def test_the_demos_store_is_read_only_until_there_is_another(cli):
    sample, own = Trace(), Trace()
    sample.adk_turn([[]])
    own.adk_turn([[]])
    fill(".turnscope-demo", sample)
    result = cli("show", sample.trace_id)
    assert (result.exit_code, "sample data" in result.stderr) == (0, True)
    fill(".turnscope", own)
    assert [cli("show", each.trace_id).exit_code for each in (sample, own)] == [1, 0]
