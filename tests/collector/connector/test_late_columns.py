"""A span's columns are worked out on the export thread, some time after the call."""

from tests.support.adk import Chat, agent, call, lookup
from tests.support.otlp_servers import HttpReceiver, Reply
from turnscope import ExportConfig

NO_TIMER = ExportConfig(flush_interval_seconds=600)


def test_a_payload_that_changes_before_the_export_is_recorded_as_it_was():
    carts = []

    def get_cart(items: list[str]) -> dict:
        carts.append(items)
        return {"cart": {"items": items}}

    steps = call("get_cart", items=["tea"]), call("get_cart", items=["tea"]), "done"
    chat = Chat(agent(*steps, tools=[get_cart]), export=NO_TIMER, on_turn=None)
    chat.say()
    carts[0] += ["a long word"] * 1000
    calls = "select count(*) n from tool_calls group by args_fingerprint, result_fingerprint"
    assert chat.rows(calls) == [{"n": 2}]
    [largest] = chat.rows(
        "select max((prompt_messages -> 'new' ->> 'tool_result:get_cart')::int) size from passes"
    )
    assert 0 < largest["size"] < 50


def test_a_result_whose_keys_are_numbers_is_still_read():
    def search(query: str) -> dict:
        return {"results": [], "by_year": {2025: 0, 2026: 0}}

    steps = [call("search", query=f"tea {'s' * number}") for number in range(8)]
    chat = Chat(agent(*steps, "done", tools=[search]))
    chat.say()
    assert chat.rows("select loop_kind from turns") == [{"loop_kind": "empty"}]


def test_no_prompt_waits_in_the_queue_during_an_outage():
    with HttpReceiver(lambda request: Reply(503)) as receiver:
        helper = agent(call("lookup"), "done", call("lookup"), "done", tools=[lookup])
        chat = Chat(helper, endpoint=receiver.url, export=NO_TIMER, on_turn=None)
        chat.say()
        assert not chat.connector.flush()
        chat.say()
        worker = chat.connector._core.recorder.exporter._worker
        waiting = worker._held + worker._queue
        assert len(waiting) == 8 and not any(record.later for record in waiting)
        receiver.answer = lambda request: Reply()
        chat.connector.close()
