"""Writes a request out as a chat template would, and splits it into tokens."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from google.adk.models.llm_request import LlmRequest
from google.genai import types

Label = tuple[str, str | None]  # a part, and its tool

# The pattern by which GPT-4's tokenizer splits text, with a limit on length in place of its merges.
_TOKEN = re.compile(
    r"'(?:[sdmt]|ll|ve|re)|[^\r\n\w]?[A-Z]?[a-z]{1,9}|_?[^\W\d_]{1,3}|\d{1,3}"
    r"| ?(?:[^\s\w]|_){1,3}[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+"
)
_RELAYED_RESULT = re.compile(r"\[.+?\] `(.+?)` tool returned result:")


@lru_cache(maxsize=4096)
def tokenize(text: str) -> Sequence[str]:
    return _TOKEN.findall(text)


def rendered_request(request: LlmRequest) -> Iterator[tuple[Label, str]]:
    """The prompt as a chat template would write it."""
    if instruction := request.config.system_instruction:
        yield ("instruction", None), f"<system>{instruction}\n"
    for tool in request.config.tools or ():
        for declared in getattr(tool, "function_declarations", None) or ():
            schema = declared.parameters_json_schema or (
                declared.parameters and declared.parameters.model_dump(exclude_none=True)
            )
            shown = {"name": declared.name, "description": declared.description, "schema": schema}
            yield ("tools", declared.name), json.dumps(shown, default=str) + "\n"
    for content in request.contents:
        yield from rendered_message(content)


def rendered_message(content: types.Content) -> Iterator[tuple[Label, str]]:
    parts = content.parts or []
    is_relayed = len(parts) > 1 and (parts[0].text or "").startswith("For context:")
    for part in parts:
        if asked := part.function_call:
            yield ("model", None), f"<call>{asked.name} {json.dumps(asked.args)}\n"
        elif answer := part.function_response:
            result = json.dumps(answer.response, default=str, ensure_ascii=False)
            yield ("tool_result", answer.name), f"<result>{answer.name} {result}\n"
        elif part.text is None:
            yield ("media", None), str(hash(repr(part)))
        elif is_relayed and (relayed := _RELAYED_RESULT.match(part.text)):
            yield ("tool_result", relayed[1]), part.text
        else:
            speaker = "model" if content.role == "model" or is_relayed else "user"
            is_instruction = "<<<BEGIN_SYSTEM_INSTRUCTION>>>" in part.text
            yield ("instruction" if is_instruction else speaker, None), f"<{speaker}>{part.text}\n"
