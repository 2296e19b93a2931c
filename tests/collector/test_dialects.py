"""Spellings that the conventions define and no recording has."""

import pytest

from tests.support.traces import Trace, spans

CHAT, LLM = {"gen_ai.operation.name": "chat"}, {"openinference.span.kind": "LLM"}


@pytest.mark.parametrize(
    ("attributes", "column", "expected"),
    [
        (CHAT | {"gen_ai.response.finish_reasons": ["error"]}, "status", "error"),
        (CHAT | {"gen_ai.response.finish_reason": "content_filter"}, "status", "refused"),
        (CHAT | {"gen_ai.response.stop_reason": "tool_use"}, "finish_reason", "tool_use"),
        (LLM | {"llm.request.model_name": "asked"}, "model", "asked"),
        (LLM | {"llm.model_name": "asked", "llm.response.model_name": "ran"}, "model", "ran"),
        (CHAT | {"gen_ai.response.time_to_first_chunk": 0.25}, "first_chunk_ms", 250),
        (CHAT | {"gen_ai.usage.input_tokens": "many"}, "input_tokens", None),
        (CHAT | {"gen_ai.usage.input_tokens": -1}, "input_tokens", None),
        (CHAT | {"gen_ai.provider.name": "langchain"}, "provider", None),
        (CHAT | {"gen_ai.response.id": ""}, "response_id", None),
    ],
)
def test_a_column_is_read_beside_a_span_that_has_none(attributes, column, expected):
    trace = Trace()
    trace.span("other", 0, 9)
    trace.span("call", 1, 8, attributes)
    assert spans(trace)[column].to_pylist() == [None, expected]
