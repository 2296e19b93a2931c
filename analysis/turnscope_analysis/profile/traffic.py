"""The conversations of the picked turns, or a sample of them, each with what it stands for."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import pairwise
from typing import NamedTuple

from turnscope_analysis.profile.conversations import Conversation, Request, conversations
from turnscope_analysis.profile.picked import Picked
from turnscope_analysis.profile.pricing import Pricing
from turnscope_analysis.sql import Row

Agent = tuple[str | None, str | None]  # its service and its name

# A miss with one of these reasons came with a prompt that had only grown.
UNPROVOKED = (None, "provider", "unknown", "explicit_cache")

_FEWEST_HEALTHY = 10  # requests that show how well a provider caches
_LIFETIME = timedelta(minutes=5)


class Cache(NamedTuple):
    """What a model's hits show of its cache."""

    smallest_hit: float = math.inf
    block: int = 1  # tokens, of which every hit was a multiple

    def behind(self, tokens: float, lag: float) -> float:
        """The hit on so many reusable tokens, for a request whose real hit fell short by `lag`."""
        if self.block == 1:
            return tokens - lag
        return ((tokens + 1e-6) // self.block - (lag + 1e-6) // self.block) * self.block


class Traffic:
    def __init__(self, picked: Picked, most_passes: int) -> None:
        layouts = picked.layouts(most_passes)
        self.picked, self.pricing = picked, Pricing(picked.settings, layouts)
        self.agents: dict[Agent, list[Conversation]] = defaultdict(list)
        everything = conversations(layouts)
        for conversation in everything:
            self.agents[agent_of(conversation[0].row)].append(conversation)
        chosen = [each for own in everything for each in own if each.row["weight"]]
        self.is_sampled = any(each.row["is_sampled"] for each in chosen)
        self._weigh(chosen)
        self.hit_shares = _hit_shares(chosen)
        self.caches = _caches(everything)
        for own in self.agents.values():
            _mark_warm_heads(own)

    def _weigh(self, chosen: list[Request]) -> None:
        """Scale a sample of each release to that release's exact cost."""
        sampled: dict[object, dict[str, float]] = defaultdict(dict)
        for row in (each.row for each in chosen):
            sampled[_release_of(row)][row["turn_id"]] = row["weight"] * (row["turn_usd"] or 0)
        factors: dict[object, tuple[float, float]] = {}
        for month in self.picked.months:
            key = month["service"], month["environment"], month["release"]
            estimated = sum(sampled[key].values())
            scale = month["cost_usd"] / estimated if self.is_sampled and estimated else 1
            factors[key] = scale, month["per_month"]
        for each in chosen:
            scale, per_month = factors.get(_release_of(each.row), (1, 0))
            each.weight = each.row["weight"] * scale
            each.monthly = each.weight * per_month


def agent_of(row: Row) -> Agent:
    return row["service"], row["agent"]


def outside_loops(own: Iterable[Conversation]) -> Iterator[Request]:
    """The period's priced requests. A loop's are left out, since its cure is to stop it."""
    for conversation in own:
        for each in conversation:
            if each.weight and each.row["cost_usd"] is not None and not each.row["is_runaway"]:
                yield each


def _release_of(row: Row) -> tuple[str | None, ...]:
    return row["service"], row["turn_environment"], row["turn_release"]


def _caches(everything: list[Conversation]) -> dict[str | None, Cache]:
    hits = defaultdict(set)
    for row in (each.row for own in everything for each in own if each.row["cached"]):
        hits[row["model"]].add(row["cached"])
    caches = {}
    for model, own in hits.items():
        common = math.gcd(*map(round, own)) if all(hit.is_integer() for hit in own) else 1
        # Blocks are powers of two, and a single count may have other factors by chance.
        caches[model] = Cache(min(own), common & -common)
    return caches


def _hit_shares(chosen: list[Request]) -> dict[tuple[Agent, str | None], float]:
    """For each agent and model, how much of an unchanged prompt the provider really caches."""
    healthy = defaultdict(list)
    for row in (each.row for each in chosen):
        if row["resent"] and row["could_be_cached"] and row["cache_miss_reason"] in UNPROVOKED:
            healthy[agent_of(row), row["model"]].append(row)
    return {
        key: sum(min(row["cached"], row["resent"]) for row in rows)
        / sum(row["resent"] for row in rows)
        for key, rows in healthy.items()
        if len(rows) >= _FEWEST_HEALTHY
    }


def _mark_warm_heads(own: list[Conversation]) -> None:
    requests = sorted((each for one in own for each in one), key=lambda r: r.row["started_at"])
    for last, each in pairwise(requests):
        # In a sample the gaps are longer, by as much as it leaves out.
        gap = each.row["started_at"] - last.row["started_at"]
        each.is_head_warm = gap <= _LIFETIME * max(each.weight, 1) and not each.row["start"]
