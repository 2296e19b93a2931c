import pytest
from google.adk.plugins.context_filter_plugin import ContextFilterPlugin

from tests.support.adk import Chat, agent, call, sequence
from turnscope import HistoryFilter, TurnscopeError


def filtered(root, **policy):
    plugin = ContextFilterPlugin(custom_filter=HistoryFilter(**policy))
    return Chat(root, plugins=[plugin], attach=False)


def parts_of(request):
    return [part for content in request.contents for part in content.parts]


def test_turns_go_in_steps_and_other_agents_work_is_no_turn():
    second = agent("done", name="second", static_instruction="Be brief.", instruction="Be kind.")
    chat = filtered(sequence(agent("noted", name="first"), second), keep_turns=2, trim_every=3)
    for number in range(8):
        chat.say(str(number))
    texts = [[part.text for part in parts_of(request)] for request in second.model.requests]
    heard = ["".join(text for text in own if text.isdigit()) for own in texts]
    assert heard == ["0", "01", "012", "0123", "34", "345", "3456", "67"]
    assert all("Be kind." in "".join(own) for own in texts)


def test_results_are_masked_only_once_read_and_the_session_keeps_them():
    def read(page: int):
        return {"text": f"page {page} " * 50}

    at_once = [call("read", page=page) for page in range(3)]
    helper = agent(at_once, call("read", page=3), "done", tools=[read])
    chat = filtered(helper, keep_results=2)
    chat.say()
    whole = [
        [
            "text" in part.function_response.response
            for part in parts_of(request)
            if part.function_response
        ]
        for request in helper.model.requests
    ]
    assert whole == [[], [True] * 3, [False, False, True, True]]
    stored = [each for event in chat.session().events for each in event.get_function_responses()]
    assert ["text" in each.response for each in stored] == [True] * 4


@pytest.mark.parametrize("policy", [{}, {"keep_turns": 0}, {"keep_turns": 2, "trim_every": None}])
def test_a_policy_that_cannot_work_is_refused(policy):
    with pytest.raises(TurnscopeError, match="keep_turns"):
        HistoryFilter(**policy)
