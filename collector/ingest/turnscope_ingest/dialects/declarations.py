"""Measures the tools that a span declares, in any provider's or convention's form."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from turnscope_core.prompts.head import Declaration, Tools
from turnscope_ingest.dialects.dialect import Span
from turnscope_ingest.dialects.payloads import parsed

_USUAL_SCHEMA_SIZE = 45  # of a tool's parameters, which ADK's spans leave out
_SCHEMA_KEYS = ("parameters", "inputSchema", "input_schema", "parameters_json_schema")
_to_json = msgspec.json.Encoder().encode


class Declared(NamedTuple):
    tools: Tools
    is_whole: bool


def numbered_tools(span: Span) -> str:
    """Declarations that are spread over numbered attributes, as a JSON array."""
    read = span.attributes.get
    found: list[object] = []
    while schema := read(f"llm.tools.{len(found)}.tool.json_schema"):
        found.append(schema)
    while read((start := f"llm.request.functions.{len(found)}.") + "name"):
        fields = {name: read(start + name) for name in ("name", "description")}
        found.append(fields | {"parameters": parsed(read(start + "parameters"), object)})
    return _to_json(found).decode() if found else read("llm.tools", "")


@lru_cache(maxsize=512)
def declared_tools(definitions: str, key: bytes) -> Declared:
    listed = parsed(definitions, list[Any])
    declarations, is_whole = [], listed is not None
    for tool in _flattened(listed or []):
        inner = tool.get("function") or tool.get("toolSpec") or tool.get("data")
        tool = inner if type(inner) is dict else tool
        name = tool.get("name") or tool.get("type") or next(iter(tool), "")
        found = Declaration.of(str(name), _to_json(tool))
        if tool.get("type") == "function" and not any(map(tool.get, _SCHEMA_KEYS)):
            found, is_whole = found._replace(size=found.size + _USUAL_SCHEMA_SIZE), False
        declarations.append(found)
    return Declared(Tools.of(declarations, key), is_whole)


def _flattened(tools: Sequence[Any]) -> list[dict[str, Any]]:
    found: list[Any] = []
    for tool in tools:
        tool = parsed(tool, object) if type(tool) is str else tool
        if type(tool) is dict:
            grouped = tool.get("function_declarations") or tool.get("functionDeclarations")
            found += grouped if type(grouped) is list else [tool]
    return [tool for tool in found if type(tool) is dict]
