"""OpenInference: LangGraph, OpenAI Agents, smolagents and the other Arize instrumentors."""

import re

import msgspec

from turnscope_ingest.dialects.dialect import Dialect, Facts, Span
from turnscope_ingest.dialects.payloads import (
    parsed,
    requested_tools,
    structured_answer,
    tool_facts,
)

_ROLE_OF_KIND = {"LLM": "model", "TOOL": "tool", "AGENT": "agent", "CHAIN": "step"}


class _LangChainMetadata(msgspec.Struct):
    langgraph_node: str | None = None
    lc_agent_name: str | None = None


def _classify(span: Span) -> Facts | None:
    role = _ROLE_OF_KIND.get(span.attributes.get("openinference.span.kind", "").upper())
    if role == "tool":
        # OpenAI Agents gives its handoffs this kind too, and they are dispatches like any other.
        return {"role": role, "tool": span.name}
    if role == "agent":
        if span.name == "Agent workflow":
            return {"role": "run"}
        return {"role": role, "agent": span.name.removesuffix(".run")}
    return {"role": role} if role else None


def _inspect(span: Span) -> Facts:
    facts: Facts = {}
    if metadata := parsed(span.attributes.get("metadata"), _LangChainMetadata):
        if metadata.lc_agent_name:
            facts["agent"] = metadata.lc_agent_name
        # The instrumentor calls any node with "agent" in its name an agent, though the tools
        # that it asks for run in another node.
        if metadata.langgraph_node and span.role == "agent":
            facts |= {"role": "step", "agent": metadata.lc_agent_name}
    if span.role == "tool":
        facts |= tool_facts(span.attributes.get("input.value"), span.attributes.get("output.value"))
    elif span.role == "model" and not span.was_trimmed:
        facts |= indexed_messages(span, "llm.input_messages.", "llm.output_messages.")
    return facts | structured_answer(span, span.attributes.get("output.value"))


def indexed_messages(span: Span, sent: str, received: str) -> Facts:
    """Messages that are spread over numbered attributes. The dialect reads roles and tool names."""
    facts: Facts = {}
    if length := sum(key.startswith(sent) for key in span.attributes):
        facts["history_length"] = length
    if reply := {key: text for key, text in span.attributes.items() if key.startswith(received)}:
        facts |= requested_tools(text for key, text in reply.items() if key.endswith(".name"))
    return facts


OPENINFERENCE = Dialect(
    name="openinference",
    classify=_classify,
    marks=("openinference.span.kind",),
    keys={
        "agent": ("agent.name",),
        "provider": ("llm.provider", "llm.system"),
        "model": ("llm.response.model_name", "llm.model_name", "llm.request.model_name"),
        "tool": ("tool.name",),
        "tool_call_id": ("tool.id",),
        "step_limit": ("smolagents.max_steps",),
        "input_tokens": ("llm.token_count.prompt",),
        "output_tokens": ("llm.token_count.completion",),
        "total_tokens": ("llm.token_count.total",),
        "cached_input_tokens": ("llm.token_count.prompt_details.cache_read",),
        "cache_write_tokens": ("llm.token_count.prompt_details.cache_write",),
        "thinking_tokens": ("llm.token_count.completion_details.reasoning",),
    },
    inspect=_inspect,
    reads=re.compile(
        r"(metadata|(in|out)put\.value|llm\.(in|out)put_messages\.\d+\.message\.role"
        r"|llm\.output_messages\.\d+\.message\.tool_calls\.\d+\.tool_call\.function\.name)$"
    ),
    content=re.compile(
        r"(in|out)put\.(value$|images|documents)|tool\.parameters$|metadata$|smolagents\.(task|additional_args)"
        r"|llm\.((in|out)put_messages|prompt|choices|function_call|invocation_parameters)"
        r"|audio\.(transcript|url)|[\w.]*(annotation|evaluation)\.(explanation|metadata)$"
        r"|retrieval\.documents|reranker\.(query|(in|out)put_documents)|embedding\.(embeddings|text)"
    ),
)
