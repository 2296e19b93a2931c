"""The known dialects, most specific first, and what they ask for together."""

from functools import lru_cache

from turnscope_ingest.dialects import endings
from turnscope_ingest.dialects.adk import ADK
from turnscope_ingest.dialects.billing import BILLING
from turnscope_ingest.dialects.chatomon import CHATOMON
from turnscope_ingest.dialects.connector import CONNECTOR
from turnscope_ingest.dialects.genai import GENAI
from turnscope_ingest.dialects.http import HTTP
from turnscope_ingest.dialects.openinference import OPENINFERENCE
from turnscope_ingest.dialects.openllmetry import OPENLLMETRY

DIALECTS = (CONNECTOR, CHATOMON, ADK, GENAI, OPENINFERENCE, OPENLLMETRY, HTTP, BILLING)

MARKS = (*endings.MARKS, *(key for dialect in DIALECTS for key in dialect.marks))
FLAGS = tuple(flag for dialect in DIALECTS for flag in dialect.flags)
KEYS = {
    column: tuple(key for dialect in DIALECTS for key in dialect.keys.get(column, ()))
    for column in {column for dialect in DIALECTS for column in dialect.keys}
}
# The attributes that are read a column at a time.
COLUMN_KEYS = frozenset(MARKS).union(dict(FLAGS), *KEYS.values())


@lru_cache(maxsize=8192)
def readers(key: str) -> frozenset[str]:
    """The dialects whose `inspect` reads this attribute."""
    return frozenset(each.name for each in DIALECTS if each.reads and each.reads.match(key))


@lru_cache(maxsize=8192)
def is_content(attribute_key: str) -> bool:
    """Whether an attribute, of a span or an event, holds prompts, replies, arguments or results."""
    return any(each.content and each.content.match(attribute_key) for each in DIALECTS)
