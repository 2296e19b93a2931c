"""A shop assistant on the tokenizing model, and its tables."""

import itertools
import random
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
from google.adk.agents import LlmAgent
from google.adk.tools import FunctionTool

from tests.support.adk import MODEL
from tests.support.traces import Tables
from turnscope_analysis.pipeline.backlog import as_spans
from turnscope_examples.scripted import call
from turnscope_examples.tokenizing import PrefixCache, TokenizingModel

_WORDS = (
    "the a of to and in is you that it for on are with as customer order refund delivery policy "
    "parcel warehouse should never always politely explain exchange within days, address. unless"
)


def prose(words, seed=0):
    return " ".join(random.Random(seed).choices(_WORDS.split(), k=words))


INSTRUCTION = prose(2200)


def get_order(number: int) -> dict:
    """Look an order up by its number."""
    draw = random.Random(number)
    lines = [
        {"sku": f"SKU-{draw.randrange(10**6)}", "price": draw.randrange(9999) / 100, "count": 2}
        for _ in range(30)
    ]
    return {"number": number, "lines": lines}


def search_help(query: str) -> dict:
    """Search the help centre."""
    return {"article": prose(300, query)}


def unused_tools(count):
    def tool(number):
        def unused(customer_id: str, fields: list[str], limit: int = 10) -> dict:
            return {}

        unused.__name__, unused.__doc__ = f"crm_{number}", prose(10 + number, number)
        return FunctionTool(unused)

    return [tool(number) for number in range(count)]


def one_tool_at_a_time(seen):
    if not seen.results:
        return [call("get_order", number=len(seen.messages[-1]))]
    if len(seen.results) == 1:
        return [call("search_help", query=seen.message[:20])]
    return prose(40, seen.message)


def in_rotation(*replies):
    """A script that does not read its request, which may end in an instruction."""
    endless = itertools.cycle(replies)
    return lambda _: next(endless)


def assistant(script=one_tool_at_a_time, *, model=None, **settings):
    model = TokenizingModel(
        **{"model": MODEL, "script": script, "cache": PrefixCache(block_tokens=16)} | (model or {})
    )
    defaults = {"name": "helper", "instruction": INSTRUCTION, "tools": [get_order, search_help]}
    return LlmAgent(model=model, **defaults | settings)


def talk(chat, turns=3, **options):
    for number in range(turns):
        chat.say(prose(20 + number, number), **options)
    return chat


def tables_of(*chats, settings=None):
    """The tables of what the connectors have written, with no maintainer."""
    assert all(chat.connector.flush() for chat in chats)
    files = sorted(Path("store/inbox").rglob("*.parquet"))
    return Tables(as_spans([pq.ParquetFile(file).read() for file in files]), settings)


def parts_by_pass(tables):
    found = {}
    for *key, part, name, tokens in tables.rows(
        "select started_at, pass_index, part, name, tokens from prompt_parts order by all"
    ):
        found.setdefault(tuple(key), Counter())[part, name] += tokens
    return list(found.values())


def misplaced_share(tables, ledger):
    """The share of all tokens that are under another part or tool than in the model's ledger."""
    pairs = zip(parts_by_pass(tables), ledger, strict=True)
    wrong = sum((found - entry.tokens).total() for found, entry in pairs)
    return wrong / sum(entry.input_tokens for entry in ledger)


def assert_parts_add_up(tables):
    assert tables.rows("select count(*) from prompt_parts") != [(0,)]
    assert not tables.rows("""
        select * from (
            select turn_id, pass_index, input_tokens, cached_input_tokens, span_id
            from stored_passes where input_tokens > 0
        )
        left join (
            select
                turn_id, span_id, sum(cached_input_cost_usd) as cached_usd,
                sum(uncached_input_cost_usd + cached_input_cost_usd + cache_write_cost_usd) as usd
            from charges where purpose in ('pass', 'attempt') group by all
        ) using (turn_id, span_id)
        full join (
            select
                turn_id, pass_index, sum(tokens) as tokens, sum(cached_tokens) as cached,
                sum(cost_usd) as parts_usd, min(least(cached_tokens, tokens - cached_tokens)) as low
            from prompt_parts group by all
        ) using (turn_id, pass_index)
        where tokens is distinct from input_tokens or low < 0
            or cached <> least(coalesce(cached_input_tokens, 0), input_tokens)
            or (usd is null) <> (parts_usd is null) or abs(usd - parts_usd) > 1e-12 * (1 + usd)
    """)
