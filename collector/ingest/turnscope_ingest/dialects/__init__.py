"""The one place that knows how each framework spells its spans.

To add a framework, write a `Dialect` and list it in `registry`.
"""

from turnscope_ingest.dialects.annotation import annotate
from turnscope_ingest.dialects.registry import is_content

__all__ = ["annotate", "is_content"]
