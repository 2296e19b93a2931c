"""The rule for a client that no dialect knows: a span with a model and token counts is a call.

Whether such a span only sums the calls beneath it shows in the tree, so here it is marked
`may_be_call`, and the SQL model `call_roles` decides. Attributes are recognised by their words.
"""

import re
from typing import Any

import msgspec

from turnscope_ingest.dialects.counts import usage_counts
from turnscope_ingest.dialects.dialect import Dialect, Facts, Span
from turnscope_ingest.dialects.messages import message_facts
from turnscope_ingest.dialects.names import name_or_none
from turnscope_ingest.dialects.payloads import parsed, tool_facts

_OPERATION = "gen_ai.operation.name"
_CALLS_NO_MODEL = ("create_agent", "retrieval", "invoke_node")
_ROLE_OF_WORD = {"embedding": re.compile("embed", re.I), "reranker": re.compile("rerank", re.I)}
_ROLE_OF_TYPE = {"agent": "agent", "agent_run": "agent", "tool": "tool", "tool_call": "tool"}
# Such as `mlflow.spanInputs` or `acme.tool.output`, but not a count or a price.
_PAYLOAD = re.compile(
    r"(?!.*(?i:usage|token|cost|price))(.*[._:][io]|.*[a-z][IO]|[io])(n|ut)puts?$"
)


class _Choice(msgspec.Struct):
    finish_reason: str | None = None


class _Reply(msgspec.Struct):
    """What a provider's response says of itself."""

    id: Any = None
    usage: msgspec.Raw = msgspec.Raw()
    choices: list[_Choice] = []
    stop_reason: str | None = None


def _classify(span: Span) -> Facts | None:
    operation = span.attributes.get(_OPERATION, "")
    if role := _ROLE_OF_TYPE.get(span.stated_type.lower()):
        return {"role": role, role: name_or_none(span.name)}
    if "gen_ai.tool.name" in span.attributes and not span.model:
        return {"role": "tool"} if "tool" in f"{operation} {span.name}".lower() else None
    if not span.model or (operation in _CALLS_NO_MODEL and not span.has_usage):
        return None
    if role := retrieval_role(f"{operation} {span.stated_type} {span.model}"):
        return {"role": role}
    return {"role": None, "may_be_call": True}


def retrieval_role(text: str) -> str | None:
    """`embedding` or `reranker`, if the name of an operation or a model says so."""
    return next((role for role, word in _ROLE_OF_WORD.items() if word.search(text)), None)


def own_usage(span: Span, role: str | None) -> Facts:
    """Marks a span that has another role, and usage that may be recorded nowhere else."""
    if role in _ROLE_OF_WORD:
        return {"may_be_call": True}
    can_have_usage = role in ("run", "agent", "tool") or (role == "step" and span.model)
    return {"may_be_call": True} if can_have_usage and span.has_usage else {}


def _inspect(span: Span) -> Facts:
    if span.dialect != GENERAL.name:
        return {}
    payloads = {key.lower().removesuffix("s"): text for key, text in span.attributes.items()}
    sent, received = (
        next((text for key, text in payloads.items() if key.endswith(side)), None)
        for side in ("input", "output")
    )
    if span.role == "tool":
        return tool_facts(sent, received)
    if not span.may_be_call or span.role == "agent":
        return {}
    facts = message_facts(sent, received) if span.role == "model" else {}
    if reply := parsed(received, _Reply):
        facts |= usage_counts(bytes(reply.usage).decode())
        if isinstance(reply.id, str):
            facts["response_id"] = name_or_none(reply.id)
        if reason := (reply.choices[-1].finish_reason if reply.choices else reply.stop_reason):
            facts["finish_reason"] = name_or_none(reason.lower())
    return facts


GENERAL = Dialect(
    name="general",
    classify=_classify,
    signs=("gen_ai.tool.name",),
    inspect=_inspect,
    reads=_PAYLOAD,
    content=_PAYLOAD,
)
