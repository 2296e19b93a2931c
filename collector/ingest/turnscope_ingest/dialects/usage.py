"""Makes token counts mean one thing: input includes the cache, and output includes thinking."""

import numpy as np
import pyarrow as pa

from turnscope_ingest.dialects.columns import Column

# Counts that dialects may give beside the typed columns, for this step alone.
HINTS = pa.schema(
    [
        ("total_tokens", pa.int64()),
        ("extra_thinking_tokens", pa.int64()),
        ("thinking_repeats", pa.int64()),  # 1 where thinking was added to a count that had it
        ("tool_input_tokens", pa.int64()),  # what Gemini's built-in tools read
        ("input_omits_cache", pa.int64()),  # 1 where it always does
        ("output_has_thinking", pa.int64()),  # 1 where it always has
    ]
)


def hints(model: str) -> dict[str, int]:
    return {"output_has_thinking": 1} if "claude" in model.lower() else {}


def normalised(columns: dict[str, Column], size: int) -> dict[str, Column]:
    if "input_tokens" not in columns and "output_tokens" not in columns:
        return {}
    # Unknown is NaN here, which spreads through sums and fails every comparison.
    unknown = np.full(size, np.nan)
    input_, output, cached, written, thinking, total, extra, repeats = (
        columns.get(name, unknown)
        for name in (
            "input_tokens",
            "output_tokens",
            "cached_input_tokens",
            "cache_write_tokens",
            "thinking_tokens",
            "total_tokens",
            "extra_thinking_tokens",
            "thinking_repeats",
        )
    )
    tool_input, omits_cache, has_thinking = (
        columns.get(name, unknown)
        for name in ("tool_input_tokens", "input_omits_cache", "output_has_thinking")
    )
    # Instrumentors write zeros for a call that reported nothing. No real request is empty.
    is_blank = (input_ == 0) & ~(output > 0) & ~(cached > 0) & ~(written > 0)

    cache = np.fmax(cached, 0) + np.fmax(written, 0)
    is_left_out = (omits_cache > 0) | (cache > input_) | (total == input_ + output + cache)
    input_ = input_ + np.where(is_left_out, cache, 0)
    # Gemini counts this apart from the prompt. Only a total can show that a client has added it.
    input_ = input_ + np.where(
        (tool_input > 0) & ~(total < input_ + output + tool_input), tool_input, 0
    )

    unexplained = total - input_ - output
    left_out = np.select(
        [
            np.isnan(thinking) & (extra > 0),
            (has_thinking > 0) & ~(thinking > output),
            np.isnan(thinking) & (unexplained > 0),
            (thinking > output) | (unexplained == thinking),
        ],
        [extra, 0, unexplained, thinking],
        default=0,
    )
    # The rest of a total is input that has no count of its own, such as the cache's.
    input_ = input_ + np.fmax(unexplained - left_out, 0)
    output = np.where(left_out > 0, np.fmax(output, 0) + left_out, output)
    thinking = np.where(left_out > 0, left_out, thinking)
    output -= np.where((repeats > 0) & (output >= 2 * thinking), thinking, 0)
    counts = {
        "input_tokens": input_,
        "cached_input_tokens": cached,
        "cache_write_tokens": written,
        "output_tokens": output,
        "thinking_tokens": thinking,
    }
    return {name: np.where(is_blank, np.nan, values) for name, values in counts.items()}
