"""ADK's code executors leave no span. A run shows only in the messages before and after it."""

import re

from turnscope_ingest.dialects.dialect import Facts
from turnscope_ingest.dialects.payloads import parsed

# These search the messages' JSON as it stands, since most replies hold no code.
_TEXT = r'((?:[^"\\]|\\.)*?)'
_CODE = re.compile(rf'```(?:python|tool_code)\\n{_TEXT}\\n```|"code": ?"{_TEXT}"')
_OUTPUT = "```tool_output"
_RESULT = re.compile(rf"{_OUTPUT}\\n{_TEXT}\\n```")
_SUCCESS = ("Code execution result:", "Saved artifacts:")


def code_facts(request: str | None, reply: str | None) -> Facts:
    """The code that a reply gives, and the result of the run before this request.

    The SQL model `code_runs` pairs them, for a pass that the same agent went on from.
    """
    facts: Facts = {}
    has_code = reply and ("```" in reply or "executable_code" in reply or "executableCode" in reply)
    if reply and has_code and (code := _CODE.search(reply)):
        facts["arguments"] = code[1] or code[2] or ""
    # One character is found many times faster than a word.
    at = request.rfind(_OUTPUT) if request and "`" in request else -1
    if request and at >= 0 and (result := _RESULT.match(request, at)):
        facts["result"] = parsed(f'"{result[1]}"', str) or result[1]
        facts["follows_failed_code"] = not result[1].startswith(_SUCCESS) and bool(result[1])
    return facts
