"""The connector's own spans, which carry each typed column under its own name."""

import re

from turnscope_ingest.dialects.dialect import Dialect, Facts, Span
from turnscope_ingest.spans.schema import TYPED

_ROLES = {
    f"turnscope.{role}": role
    for role in ("turn", "pass", "attempt", "tool", "check", "branch", "charge")
}
_NEVER_SENT = ("role", "dialect", "may_be_call", "hides_calls", "dropped_keys")


def _classify(span: Span) -> Facts | None:
    return {"role": _ROLES[span.name]} if span.name in _ROLES else None


CONNECTOR = Dialect(
    name="turnscope",
    classify=_classify,
    keys={name: (f"turnscope.{name}",) for name in TYPED.names if name not in _NEVER_SENT},
    content=re.compile(r"turnscope\.content\."),
)
