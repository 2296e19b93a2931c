import pytest

from turnscope_examples.apps.expenses import agent as expenses

SMALL_CLAIM = "File R10481 and R10485."
LARGE_CLAIM = "File R10489."


def test_receipts_are_read_together_then_converted_then_filed(talk):
    chat = talk(expenses, SMALL_CLAIM)
    (report,) = chat.reports
    assert [(call.pass_index, call.tool) for call in report.tool_calls] == [
        (1, "read_receipt"),
        (1, "read_receipt"),
        (2, "get_exchange_rate"),
        (3, "submit_claim"),
    ]
    reads = [call.duration_ms for call in report.tool_calls[:2]]
    assert report.passes[0].tool_latency_ms == pytest.approx(max(reads), abs=1)
    assert "It has been approved." in chat.replies[0]


@pytest.mark.parametrize(
    ("confirms", "reply"), [(True, "sent to your manager"), (False, "nothing was filed")]
)
def test_a_claim_above_the_limit_waits_for_a_confirmation(talk, confirms, reply):
    chat = talk(expenses, LARGE_CLAIM, confirms=confirms)
    paused, resumed = chat.reports
    assert (paused.outcome, resumed.outcome) == ("paused", "answered")
    assert resumed.resumes_turn_id == paused.turn_id
    assert reply in chat.replies[-1]


def test_pagination_is_long_and_no_guard_minds(talk):
    chat = talk(expenses, "What went on my card last quarter?")
    assert (chat.reports[0].pass_count, chat.reports[0].is_runaway) == (17, False)
    assert chat.verdicts() == []
    assert "96 charges" in chat.replies[0]


@pytest.mark.parametrize(
    ("message", "on_loop", "passes", "verdicts", "outcome"),
    [
        ("File R90210.", "nudge", 5, [("loop", "nudge")], "answered"),
        ("File R90210, urgent", "nudge", 5, [("loop", "nudge"), ("loop", "stop")], "stopped"),
        ("File R90210.", "observe", 40, [("max_passes", "stop")], "stopped"),
    ],
)
def test_the_loop_is_ended_by_a_guard(talk, message, on_loop, passes, verdicts, outcome):
    chat = talk(expenses, message, SMALL_CLAIM, on_loop=on_loop)
    looped, following = chat.reports
    assert (looped.pass_count, looped.is_runaway, looped.outcome) == (passes, True, outcome)
    assert chat.verdicts(0) == verdicts
    assert "nothing was filed" in chat.replies[0]
    assert (following.outcome, following.is_runaway) == ("answered", False)
