"""The sums over a sample of requests, from which a change in input is read."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from turnscope_analysis.sql import Row

T = TypeVar("T")
Label = tuple[str, str | None]  # a part, and its tool
Agent = tuple[str | None, str | None]  # a service, and an agent in it
CONVERSATION = ("tool_result", "model", "user", "media")
_STANDS_OUT = 0.6  # of a rise, as for the subjects of other changes


@dataclass
class Requests:
    """One agent's, on one side. The models in `inputs/` describe the rows."""

    totals: Row
    parts: dict[Label, Row] = field(default_factory=dict)
    misses: list[Row] = field(default_factory=list)

    def per_pass(self, column: str) -> float:
        return float(self.totals[column] / self.totals["passes"])

    def part_per_pass(self, column: str, labels: Iterable[Label]) -> float:
        total = sum(self.parts[label][column] for label in labels if label in self.parts)
        return float(total / self.totals["passes"])

    def share(self, name: str) -> float:
        return float(self.totals[f"{name}_share"] or 0)

    @property
    def is_measured(self) -> bool:
        return self.share("measured") >= 0.9


Side = Mapping[Agent, Requests]


def per_pass(side: Side, column: str) -> float:
    totals = [each.totals for each in side.values()]
    return float(sum(row[column] for row in totals) / sum(row["passes"] for row in totals))


def rise_by_agent(
    before: Side, after: Side, rise: Callable[[Requests, Requests], float]
) -> dict[Agent, float]:
    """What each agent's own rise per pass adds to the average pass, whatever the mix of agents."""
    passes = sum(each.totals["passes"] for each in after.values())
    return {
        agent: rise(before[agent], requests) * requests.totals["passes"] / passes
        for agent, requests in after.items()
        if agent in before
    }


def added_cached(added: float, change_in_cached: float) -> float:
    """How much of the added input was cached, by the rule of `cost_split.sql`."""
    return min(max(change_in_cached, min(added, 0)), max(added, 0))


def by_part(rises: Mapping[Label, float]) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for (part, _), rise in rises.items():
        totals[part] += rise
    return totals


def largest(amounts: Mapping[T, float]) -> T:
    return max(amounts, key=amounts.__getitem__)


def standing_out(rises: Mapping[Label, float]) -> str | None:
    """The tool that accounts for most of these rises."""
    top = largest(rises)
    whole = sum(rise for rise in rises.values() if rise > 0)
    return top[1] if rises[top] >= _STANDS_OUT * whole > 0 else None
