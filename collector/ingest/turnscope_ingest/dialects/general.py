"""The rule for a client that no dialect knows: a span with a model and token counts is a call.

Whether such a span only sums the calls beneath it shows in the tree, so here it is marked
`may_be_call`, and the SQL model `call_roles` decides. Attributes are recognised by their words.
"""

import re

from turnscope_ingest.dialects.dialect import Dialect, Facts, Span
from turnscope_ingest.dialects.messages import message_facts
from turnscope_ingest.dialects.names import name_or_none
from turnscope_ingest.dialects.payloads import tool_facts
from turnscope_ingest.dialects.responses import response_facts

_OPERATION = "gen_ai.operation.name"
_CALLS_NO_MODEL = ("create_agent", "retrieval", "invoke_node")
_ROLE_OF_WORD = {"embedding": re.compile("embed", re.I), "reranker": re.compile("rerank", re.I)}
_ROLE_OF_TYPE = {"agent": "agent", "agent_run": "agent", "tool": "tool", "tool_call": "tool"}
# Where no attribute gives a span's type, the end of a dotted name may, as in `acme.step.llm`.
_TYPE_IN_NAME = re.compile(r"(?:\w+\.)+(llm|agent(?=\.run$))(?:\.run|\.call)?")
_TYPE_BEFORE_NAME = re.compile(r"^(agent|tool)([. _](run|call|execute))?[.: ]+")
_REPLY_WORDS = ("output", "response", "body")
# Such as `mlflow.spanInputs` or `acme.tool.output`, but not a count or a price.
_PAYLOAD = re.compile(
    r"(?!.*(?i:usage|token|cost|price))(.*[._:][io]|.*[a-z][IO]|[io])(n|ut)puts?$"
)


def _classify(span: Span) -> Facts | None:
    operation = span.attributes.get(_OPERATION, "")
    if role := _ROLE_OF_TYPE.get(span.stated_type.lower()):
        return {"role": role, role: name_or_none(_TYPE_BEFORE_NAME.sub("", span.name))}
    if not span.model:
        return _classify_by_name(span, operation)
    if operation in _CALLS_NO_MODEL and not span.has_usage:
        return None
    if role := retrieval_role(f"{operation} {span.stated_type} {span.model}"):
        return {"role": role}
    return {"role": None, "may_be_call": True}


def _classify_by_name(span: Span, operation: str) -> Facts | None:
    if span.names_tool:
        return {"role": "tool"} if "tool" in f"{operation} {span.name}".lower() else None
    named = _TYPE_IN_NAME.fullmatch(span.name)
    if named and named[1] == "agent":
        return {"role": "agent", "agent": span.name.removesuffix(".run")}
    # Its model and its counts may be in the response that it recorded.
    is_call = named or span.stated_type.lower() == "llm" or span.stated_type.endswith("Generator")
    return {"role": None, "may_be_call": True} if is_call else None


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
    sent, received = (_payloads(span, sides) for sides in (("input",), _REPLY_WORDS))
    first_sent, first_received = next(iter(sent), None), next(iter(received), None)
    if span.role == "tool":
        has_failed = any(text == "true" for text in _payloads(span, ("error",)))
        return tool_facts(first_sent, first_received) | ({"status": "error"} if has_failed else {})
    if not span.may_be_call or span.role == "agent":
        return {}
    responses = ((text, facts) for text in received if (facts := response_facts(text)))
    reply, facts = next(responses, (first_received, {}))
    return (message_facts(first_sent, reply) if span.role == "model" else {}) | facts


def _payloads(span: Span, last_words: tuple[str, ...]) -> list[str]:
    """The attributes whose names end in one of these words, in the order of the words."""
    named = {key.lower().removesuffix("s"): text for key, text in span.attributes.items()}
    return [text for word in last_words for key, text in named.items() if key.endswith(word)]


GENERAL = Dialect(
    name="general",
    classify=_classify,
    inspect=_inspect,
    reads=re.compile(rf"{_PAYLOAD.pattern}|(\w+\.)*(response|body|tool\.error)$"),
    content=_PAYLOAD,
)
