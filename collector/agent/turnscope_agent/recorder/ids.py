"""Where the ids of traces and spans come from."""

import os
import random
from typing import Protocol

# Span ids are many and no secret, so they are spared a system call each.
_span_ids = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_span_ids.seed)


class IdGenerator(Protocol):
    """As in the OpenTelemetry SDK, whose import raises on a bad OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT."""

    def generate_span_id(self) -> int: ...

    def generate_trace_id(self) -> int: ...


class SystemIds:
    """The SDK's ids come from `random`, which apps seed and whose sequence is theirs."""

    def generate_span_id(self) -> int:
        return _span_ids.getrandbits(64) or 1

    def generate_trace_id(self) -> int:
        return int.from_bytes(os.urandom(16)) or 1
