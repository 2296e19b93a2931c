"""Runs the shop assistant into a store of its own, and reads that store's profile."""

import asyncio
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

from google.adk.plugins.context_filter_plugin import ContextFilterPlugin

from tests.support.adk import Chat
from tests.support.prompts import prose
from turnscope import HistoryFilter
from turnscope_analysis.backtest.changes import backtest_change, change_of
from turnscope_analysis.metrics import Filter
from turnscope_analysis.pipeline import open_snapshot
from turnscope_analysis.profile import build_profile
from turnscope_core.settings import Settings

_STORES = count()


@dataclass
class Run:
    store: str
    cost_usd: float  # by the connector's own reports, which the profile never reads
    input_tokens: int

    @contextmanager
    def snapshot(self):
        with open_snapshot(self.store, Settings({})) as snapshot:
            yield snapshot

    def profile(self, **chosen):
        with self.snapshot() as snapshot:
            return build_profile(snapshot, Filter(**chosen))

    def saving(self, kind):
        [only] = [each for each in self.profile().savings if each.kind == kind]
        return only

    def backtest(self, **options):
        with self.snapshot() as snapshot:
            return backtest_change(snapshot, Filter(), change_of(**options))


def run(root, *, sessions=4, turns=3, suffix=lambda: "", **settings):
    """Every run hears the same messages."""
    store = f"store{next(_STORES)}"
    chat = Chat(root, store=store, **settings)

    async def talk():
        for session in range(sessions):
            for turn in range(turns):
                message = prose(20 + turn + session, f"{session} {turn}") + suffix()
                await chat.ask(message, session=str(session))

    asyncio.run(talk())
    chat.connector.close()
    totals = (
        sum(getattr(each, of) for each in chat.reports) for of in ("cost_usd", "input_tokens")
    )
    return Run(store, *totals)


def trimming(**options):
    """The plugin for a saving's or a backtest's options."""
    policy = HistoryFilter(**{name: int(value) for name, value in options.items()})
    return [ContextFilterPlugin(custom_filter=policy)]
