"""Fingerprints of what an agent is told, so that a change shows when no release is set."""

from collections.abc import Callable
from functools import lru_cache, partial
from types import CodeType
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.models.llm_request import LlmRequest
from google.genai.types import Tool

from turnscope_agent.faults import contained
from turnscope_core.fingerprints import fingerprint


@contained
def instruction_fingerprint(agent: LlmAgent) -> str:
    """Hash the instruction's template. With state filled in, it differs from user to user."""
    shared = getattr(agent.root_agent, "global_instruction", "")
    if (
        isinstance(shared, str)
        and isinstance(agent.instruction, str)
        and not agent.static_instruction
    ):
        return _texts_fingerprint(shared, agent.instruction)
    return fingerprint([_template(part) for part in (shared, agent.instruction)] + _static(agent))


@contained
def tools_fingerprint(request: LlmRequest) -> str:
    declared: list[str] = []
    for tool in request.config.tools or ():
        if isinstance(tool, Tool):
            parts: list[Any] = tool.function_declarations or [tool]
            declared += [part.model_dump_json(exclude_none=True) for part in parts]
    return fingerprint(sorted(declared))


@lru_cache(maxsize=256)
def _texts_fingerprint(shared: str, own: str) -> str:
    return fingerprint([_template(shared), _template(own)])


def _static(agent: LlmAgent) -> list[Any]:
    return [agent.static_instruction] if agent.static_instruction else []


def _template(instruction: str | Callable[..., Any]) -> list[str]:
    """A function stands for its name and the strings that are written in it."""
    if isinstance(instruction, str):
        return [instruction]
    if isinstance(instruction, partial):
        return _template(instruction.func)
    name = getattr(instruction, "__name__", type(instruction).__name__)
    code = getattr(instruction, "__code__", None)
    return [name, *(_strings(code) if code else ())]


def _strings(code: CodeType) -> list[str]:
    return [constant for constant in code.co_consts if isinstance(constant, str)]
