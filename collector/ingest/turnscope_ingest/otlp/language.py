"""Restores the language that ADK's own set-up leaves out of a resource.

An empty `call_llm` span is a callback's reply in Python and a failure in TypeScript, and their
advice differs too. Only Python's tracer has a schema URL, which is not stored, so it is read here.
"""

from functools import lru_cache

import msgspec

from turnscope_ingest.otlp.rows import to_json
from turnscope_ingest.spans.schema import LANGUAGE

_ADK = "gcp.vertex.agent"


def with_language(resource: str, scope_name: str | None, *, has_schema: bool) -> str:
    return _as_python(resource) if has_schema and scope_name == _ADK else resource


@lru_cache(maxsize=16)
def _as_python(resource: str) -> str:
    attributes = msgspec.json.decode(resource)
    return resource if LANGUAGE in attributes else to_json(attributes | {LANGUAGE: "python"})
