import pytest

from turnscope_examples.apps.parcel_support import agent as parcel_support


def test_it_asks_for_a_number_and_then_remembers_it(talk):
    chat = talk(parcel_support, "My parcel is late.", "It is lp482913", "Bring it on Friday")
    asked, status, moved = chat.replies
    assert "What is the tracking number?" in asked
    assert status.startswith("Parcel LP482913 is ")
    assert "LP482913 now comes on Friday" in moved
    assert [report.pass_count for report in chat.reports] == [1, 2, 3]
    assert chat.reports[0].labels == {"tenant": "acme"}


def test_tokens_follow_the_history_that_is_really_sent(talk):
    questions = ["Where is LP482913?"] * 5

    def first_inputs(**settings):
        chat = talk(parcel_support, *questions, app=parcel_support.build_app(**settings))
        return [report.first_input_tokens for report in chat.reports]

    trimmed, whole = first_inputs(), first_inputs(trims_history=False)
    one_turn = trimmed[1] - trimmed[0]
    assert one_turn > 1000
    assert trimmed[1:] == [trimmed[1]] * 4
    assert whole == [trimmed[0] + earlier * one_turn for earlier in range(5)]


@pytest.mark.parametrize(
    ("message", "verdict", "reply"),
    [
        ("My card is 4111 1111 1111 1111", ("card_number", "block"), "never send a card number"),
        ("Where is it? " * 200, ("length", "block"), "too long"),
        ("Thank you!", ("triage", "respond"), "You are welcome"),
        ("I will call my lawyer.", ("triage", "escalate"), "colleague"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_an_input_check_answers_in_the_models_place(talk, message, verdict, reply):
    chat = talk(parcel_support, message)
    assert chat.verdicts() == [verdict]
    assert chat.reports[0].pass_count == 0
    assert reply in chat.replies[0]
    assert "4111 1111" not in chat.session.model_dump_json()


@pytest.mark.parametrize(
    ("message", "check", "lapse", "kept"),
    [
        ("What is the last note on LP482913?", "staff_code", "OPS-", "Parcel LP482913"),
        ("LP482913 is lost. I want a refund.", "judge", "will refund", "claim CL-482913"),
    ],
)
def test_an_output_check_has_a_lapse_written_again(talk, message, check, lapse, kept):
    chat = talk(parcel_support, message)
    assert chat.verdicts() == [(check, "regenerate")]
    (reply,) = chat.replies
    assert kept in reply
    assert lapse not in reply


def test_a_hung_tool_times_out_and_the_model_says_so(talk):
    chat = talk(parcel_support, "Where is LP482900?")
    (call,) = chat.reports[0].tool_calls
    assert (call.status, round(call.duration_ms)) == ("timeout", 5000)
    assert chat.verdicts() == [("tool_timeout", "stop")]
    assert "slow just now" in chat.replies[0]
