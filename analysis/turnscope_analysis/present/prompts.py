"""What the parts of a bill and the reasons for a cache miss are called."""

from turnscope_analysis.present.wording import named

# In the order of a prompt, and then what is billed beside it.
INPUT_PARTS = {
    "instruction": "Instruction",
    "tools": "Tool declarations",
    "user": "User messages",
    "model": "Earlier replies",
    "tool_result": "Tool results",
    "media": "Media",
    "unknown": "Unknown input",
}
PARTS = INPUT_PARTS | {
    "output": "Output",
    "thinking": "Thinking",
    "fees": "Fees",
    "inside_tools": "Inside tools",
    "checks": "Checks",
    "callbacks": "Callbacks",
}
_MISSES = {
    "clock_in_instruction": "the instruction holds a clock",
    "state_in_instruction": "the instruction holds changing state",
    "instruction_changed": "the instruction changed",
    "instruction_moved": "the instruction is sent after the history",
    "tools_reordered": "the tools changed their order",
    "tools_changed": "the tools changed",
    "sliding_window": "the history's window slid",
    "history_edited": "the history was edited",
    "model_changed": "the model changed",
    "expired": "the cache had expired",
    "too_small": "the prompt was too small to cache",
    "explicit_cache": "ADK's explicit cache did not hold it yet",
    "provider": "the provider did not cache it",
    "unknown": "no reason can be seen",
}


def part_title(part: str, name: str | None = None) -> str:
    """Such as `Tool results: get_order`."""
    return PARTS[part] + (f": {named(name)}" if name else "")


def miss_words(reason: str, mistake: str | None = None) -> str:
    return _MISSES.get(mistake or reason, reason)
