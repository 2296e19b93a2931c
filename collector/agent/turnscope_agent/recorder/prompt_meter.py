"""Measures a request as it goes to the model. Each message and declaration is read once."""

from copy import deepcopy
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from google.adk.agents import LlmAgent
from google.adk.models.llm_request import LlmRequest
from google.adk.tools.function_tool import FunctionTool
from google.genai.types import Content, FunctionDeclaration, Part, Tool

from turnscope_agent.faults import contained
from turnscope_agent.recorder.prompts import tools_fingerprint
from turnscope_agent.recorder.sent_messages import SentHistory, SentMessage
from turnscope_core.prompts.head import Declaration, Instruction, Tools, head_column
from turnscope_core.prompts.sizes import remember, utf8

LONG_HISTORY = 12  # messages, from which on comparing them all costs more than the rest
_PLAIN_TOOLS = frozenset({FunctionType, MethodType, FunctionTool})
_NO_PARTS = (Part(),)

# The payloads of some messages. ADK copies its messages for each request but shares these, so two
# outlines of the same messages compare by identity, without being read.
Outline = list[Any]


class _Declared(NamedTuple):
    fields: list[dict[str, Any]]
    tools: Tools
    fingerprint: str | None


class Heads:
    """Remembers each agent's latest instruction and declarations, from turn to turn."""

    def __init__(self, key: bytes) -> None:
        self.key = key
        self._instructions: dict[str, tuple[str, Instruction]] = {}
        self._declared: dict[str, _Declared] = {}
        self._declarations: dict[tuple[str, str], tuple[dict[str, Any], Declaration]] = {}

    def instruction(self, agent: str, request: LlmRequest) -> Instruction:
        text = _text_of(request.config.system_instruction)
        known = self._instructions.get(agent)
        if known is None or known[0] != text:
            known = remember(self._instructions, agent, (text, Instruction.of(text, self.key)))
        return known[1]

    def declared(self, agent: str, request: LlmRequest) -> _Declared:
        sent: list[FunctionDeclaration | Tool] = []
        for tool in request.config.tools or ():
            if isinstance(tool, Tool):
                sent += tool.function_declarations or [tool]
        known = self._declared.get(agent)
        if known is None or known.fields != [each.__dict__ for each in sent]:
            measured = [self._declaration(agent, each) for each in sent]
            tools = Tools.of([declaration for _, declaration in measured], self.key)
            is_reordered = known is not None and known.tools.unordered_hash == tools.unordered_hash
            fingerprint = (
                known.fingerprint if known and is_reordered else tools_fingerprint(request)
            )
            known = _Declared([fields for fields, _ in measured], tools, fingerprint)
            remember(self._declared, agent, known)
        return known

    def _declaration(
        self, agent: str, sent: FunctionDeclaration | Tool
    ) -> tuple[dict[str, Any], Declaration]:
        # A built-in tool, such as google_search, is the one field of its `Tool` that is set.
        fields = sent.__dict__
        name = fields.get("name") or next((key for key in fields if fields[key] is not None), "")
        known = self._declarations.get((agent, name))
        if known is None or known[0] != fields:
            json = utf8(sent.model_dump_json(exclude_none=True))
            known = deepcopy(fields), Declaration.of(name, json)
            remember(self._declarations, (agent, name), known)
        return known


class Prompt(NamedTuple):
    """A request as it was sent. Its messages are sized only when its columns are asked for."""

    instruction: Instruction
    declared: _Declared
    messages: SentHistory
    count: int  # of those messages, which later requests add to
    key: bytes
    is_partial: bool  # an explicit cache holds a start that we never see
    has_explicit_cache: bool

    @property
    def tools_fingerprint(self) -> str | None:
        return self.declared.fingerprint

    def columns(self) -> dict[str, str | None]:
        history, tools = self.messages.up_to(self.count), self.declared.tools
        head = head_column(
            history.with_late(self.instruction),
            tools,
            self.key,
            is_partial=self.is_partial,
            has_explicit_cache=self.has_explicit_cache,
        )
        return {
            "prompt_head": head,
            "prompt_tools": tools.column,
            "prompt_messages": history.column(self.key),
        }


class PromptMeter:
    """Follows one agent's requests through a turn."""

    def __init__(self, heads: Heads, agent: str) -> None:
        self._heads, self._agent = heads, agent
        self._outline: Outline = []
        self._outlines: list[Outline] = []  # the same, message by message
        self._sent = SentHistory()

    @contained
    def measure(self, request: LlmRequest, may_be_edited: bool) -> Prompt:
        self._follow(request.contents, may_be_edited)
        heads = self._heads
        return Prompt(
            heads.instruction(self._agent, request),
            heads.declared(self._agent, request),
            self._sent,
            len(self._outlines),
            heads.key,
            bool(request.config.cached_content),
            request.cache_config is not None,
        )

    def _goes_on(self, contents: list[Content], may_be_edited: bool) -> bool:
        """Whether these begin with the messages that have been measured."""
        count = len(self._outlines)
        if may_be_edited or not LONG_HISTORY < count <= len(contents):
            return _are_equal(_outline(contents[:count]), self._outline)
        # ADK by itself only adds and drops messages, which moves those at one end or the other.
        ends = (0, 1, count - 2, count - 1)
        return all(_are_equal(_outline([contents[at]]), self._outlines[at]) for at in ends)

    def _follow(self, contents: list[Content], may_be_edited: bool) -> None:
        measured: dict[object, tuple[Outline, SentMessage]] = {}
        if self._outlines and not self._goes_on(contents, may_be_edited):
            pairs = zip(self._outlines, self._sent.messages, strict=True)
            measured = {_handle(pair[0]): pair for pair in pairs}
            self._outline, self._outlines, self._sent = [], [], SentHistory()
        for content in contents[len(self._outlines) :]:
            outline = _outline([content])
            known = measured.get(_handle(outline)) if measured else None
            if known is None or not _are_equal(known[0], outline):
                kept = list(map(_kept, outline))
                known = kept, SentMessage(content, kept)
            self._outline += known[0]
            self._outlines.append(known[0])
            self._sent.messages.append(known[1])


def can_edit_history(agent: object) -> bool:
    """Whether a tool, a planner or a code executor of this agent may rewrite a request."""
    if type(agent) is not LlmAgent or agent.planner or agent.code_executor:
        return True
    return not _PLAIN_TOOLS.issuperset(map(type, agent.tools))


def _outline(contents: list[Content]) -> Outline:
    # This runs on every message of every request, and pydantic's attributes are slow to read.
    return [
        function.__dict__
        if (function := part["function_response"] or part["function_call"])
        else part["text"] or part
        for content in contents
        for each in content.parts or _NO_PARTS
        for part in [each.__dict__]
    ]


def _kept(payload: Any) -> Any:
    """With dictionaries of its own, so that a result that is cut down in place is noticed."""
    if type(payload) is not dict:
        return payload
    return {name: dict(each) if type(each) is dict else each for name, each in payload.items()}


def _handle(outline: Outline) -> object:
    """What finds a message again once it has moved. Different messages may share one."""
    return tuple(
        tuple(map(id, (each.get("response") or each.get("args") or {}).values()))
        if type(each) is dict
        else each
        for each in outline
    )


def _are_equal(first: Outline, second: Outline) -> bool:
    try:
        return first == second
    except (ValueError, TypeError):  # arrays in a result have no plain answer
        return False


def _text_of(instruction: object) -> str:
    if instruction is None or isinstance(instruction, str):
        return instruction or ""
    if isinstance(instruction, list):
        return "\n".join(map(_text_of, instruction))
    return _text_of(getattr(instruction, "parts", None) or getattr(instruction, "text", None))
