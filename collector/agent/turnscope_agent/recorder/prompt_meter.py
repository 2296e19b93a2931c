"""Measures a request as it goes to the model. Each message and declaration is read once."""

from copy import deepcopy
from types import FunctionType, MethodType
from typing import Any, NamedTuple

import msgspec
from google.adk.agents import LlmAgent
from google.adk.models.llm_request import LlmRequest
from google.adk.tools.function_tool import FunctionTool
from google.genai.types import Content, FunctionDeclaration, Tool

from turnscope_agent.faults import contained
from turnscope_agent.recorder.prompts import tools_fingerprint
from turnscope_agent.recorder.sent_messages import Outline, SentHistory, SentMessage, outline_of
from turnscope_core.prompts.head import Declaration, Instruction, Tools, head_column
from turnscope_core.prompts.sizes import remember, utf8

LONG_HISTORY = 12  # messages, from which on comparing them all costs more than the rest
_PLAIN_TOOLS = frozenset({FunctionType, MethodType, FunctionTool})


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

    def instruction(self, agent: str, sent: object) -> Instruction:
        text = sent if type(sent) is str else _text_of(sent)
        known = self._instructions.get(agent)
        if known is None or known[0] != text:
            known = remember(self._instructions, agent, (text, Instruction.of(text, self.key)))
        return known[1]

    def declared(self, agent: str, request: LlmRequest) -> _Declared:
        sent: list[FunctionDeclaration | Tool] = []
        for tool in request.config.tools or ():
            if type(tool) is Tool or isinstance(tool, Tool):  # pydantic's check is slow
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


class Prompt(msgspec.Struct, frozen=True):
    """A request as it was sent. Its messages are sized only when its columns are asked for."""

    instruction: Instruction
    declared: _Declared
    history: SentHistory
    count: int  # of its messages, which later requests add to
    key: bytes
    is_partial: bool  # an explicit cache holds a start that we never see
    has_explicit_cache: bool

    @contained
    def columns(self) -> dict[str, str | None]:
        instruction, messages = self.history.describe(self.count, self.instruction, self.key)
        tools = self.declared.tools
        head = head_column(
            instruction,
            tools,
            self.key,
            is_partial=self.is_partial,
            has_explicit_cache=self.has_explicit_cache,
        )
        return {"prompt_head": head, "prompt_tools": tools.column, "prompt_messages": messages}


class PromptMeter:
    """Follows one agent's requests through a turn."""

    def __init__(self, heads: Heads, agent: str) -> None:
        self._heads, self._agent = heads, agent
        self._outline: Outline = []
        self._history = SentHistory()

    @contained
    def measure(self, request: LlmRequest, may_be_edited: bool) -> Prompt:
        contents, config, heads = request.contents, request.config, self._heads
        earlier: dict[object, SentMessage] = {}
        if self._outline and not self._goes_on(contents, may_be_edited):
            earlier = {_handle(each.outline): each for each in self._history.messages}
            self._outline, self._history = [], SentHistory()
        messages = self._history.messages
        for content in contents[len(messages) :]:
            message = _found_again(content, earlier) if earlier else SentMessage(content)
            self._outline += message.outline
            messages.append(message)
        return Prompt(
            heads.instruction(self._agent, config.system_instruction),
            heads.declared(self._agent, request),
            self._history,
            len(messages),
            heads.key,
            bool(config.cached_content),
            request.cache_config is not None,
        )

    def _goes_on(self, contents: list[Content], may_be_edited: bool) -> bool:
        """Whether these begin with the messages that have been measured."""
        count = len(messages := self._history.messages)
        if may_be_edited or not LONG_HISTORY < count <= len(contents):
            return _are_equal(outline_of(contents[:count]), self._outline)
        # ADK by itself only adds and drops messages, which moves those at one end or the other.
        ends = (0, 1, count - 2, count - 1)
        return all(_are_equal(outline_of([contents[at]]), messages[at].outline) for at in ends)


def can_edit_history(agent: object) -> bool:
    """Whether a tool, a planner or a code executor of this agent may rewrite a request."""
    if type(agent) is not LlmAgent or agent.planner or agent.code_executor:
        return True
    return not _PLAIN_TOOLS.issuperset(map(type, agent.tools))


def _found_again(content: Content, earlier: dict[object, SentMessage]) -> SentMessage:
    known = earlier.get(_handle(outline := outline_of([content])))
    return known if known and _are_equal(known.outline, outline) else SentMessage(content)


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
