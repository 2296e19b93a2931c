import itertools

import pytest
from google.adk.platform.uuid import reset_id_provider, set_id_provider

from turnscope import GuardedConnector
from turnscope_examples.apps.expenses import agent as expenses
from turnscope_examples.apps.parcel_support import agent as parcel_support
from turnscope_examples.apps.research import agent as research
from turnscope_examples.visits import Message

CONVERSATIONS = {
    parcel_support: ["Hello", "Any news of LP482913 and LP771204?", "A locker?", "It is damaged."],
    expenses: [
        "File R10482.",
        "File R10489.",  # above the limit, so it is confirmed
        "What went on my card last month?",
    ],
    research: [
        "Brief me on tidal power.",
        Message("Brief me on green steel.", state={"simulate_web": "hang"}),
        Message("And on timber towers?", state={"simulate_news": "error"}),
    ],
}


@pytest.mark.parametrize("example", CONVERSATIONS, ids=lambda example: example.app.name)
def test_the_default_connector_changes_no_event_state_or_reply(talk, example):
    def session(connector):
        ids = itertools.count()
        set_id_provider(lambda: f"id-{next(ids)}")
        try:
            return talk(example, *CONVERSATIONS[example], connector=connector).session.model_dump()
        finally:
            reset_id_provider()

    connector = GuardedConnector()
    bare, observed = session(None), session(connector)
    # The clock and the ids are the same in both runs, so nothing has to be left out.
    assert observed == bare
    assert len(bare["events"]) > 10
    assert connector.counters.exported > 10
