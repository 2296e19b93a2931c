"""Gathers a profile: the bill, the cache's misses and the savings."""

from collections import defaultdict
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from turnscope_analysis.metrics import Filter
from turnscope_analysis.present.prompts import PARTS
from turnscope_analysis.present.values import marked_cost, percent
from turnscope_analysis.present.wording import whose
from turnscope_analysis.profile.breakdown import (
    ESTIMATE,
    Breakdown,
    breakdown_of,
    grouped,
    known_sum,
)
from turnscope_analysis.profile.picked import Picked, in_background, picked_turns
from turnscope_analysis.profile.saving import Saving
from turnscope_analysis.profile.savings import find_savings
from turnscope_analysis.profile.traffic import Traffic
from turnscope_analysis.sql import Row
from turnscope_analysis.store import Snapshot
from turnscope_core.text import counted, dollars

# Above so many passes, a sample of the sessions is replayed.
_MOST_PASSES, _MOST_PASSES_IN_BACKGROUND = 20_000, 2_000


@dataclass(frozen=True)
class Profile:
    bill: Breakdown
    cache_misses: list[Row]  # by service, agent, reason and mistake; the most expensive first
    savings: list[Saving]
    together_monthly_usd: float | None
    best_alone_usd: float  # a month, of the savings that were replayed together
    is_together_upper_bound: bool
    is_replay_sampled: bool

    @property
    def summary(self) -> str:
        bill = self.bill
        if not bill.cost_usd:
            verb = "has" if bill.turns == 1 else "have"
            cost = f"{verb} no known cost" if bill.cost_usd is None else "cost nothing"
            return f"{counted(bill.turns, 'turn')} {cost}."
        text = f"{counted(bill.turns, 'turn')} cost {marked_cost(bill.cost_usd, bill.is_partial)}."
        for (part,), rows in list(grouped(bill.rows, "part").items())[:1]:
            share = percent((known_sum(rows, "cost_usd") or 0) / bill.cost_usd)
            text += f" The largest part is {PARTS[str(part)].lower()}, at {share}."
        if self.savings and (best := self.savings[0]).monthly_usd:
            text += f" The best saving is {best.amount}, in {whose(vars(best))}: {best.title}."
        return text

    @property
    def savings_notes(self) -> list[str]:
        """What must stand beside a list of savings."""
        if not self.savings:
            return ["None stands out in these turns."]
        notes = ["Savings are estimates, and cannot tell whether the answers would be as good."]
        if len(self.savings) > 1:
            notes.append("They overlap, so do not add them up.")
        if (together := self.together_monthly_usd) is not None:
            bound = "up to" if self.is_together_upper_bound else "about"
            amount = f"{bound} {dollars(together)} a month"
            text = f"Replayed together, the changes to prompts save {amount}"
            is_less = together < 0.99 * self.best_alone_usd
            notes.append(text + ", since one of them undoes part of another" * is_less + ".")
        return notes

    def values(self) -> dict[str, Any]:
        """Return it for JSON output."""
        bill = self.bill
        return {
            "summary": self.summary,
            "turns": bill.turns,
            "cost_usd": bill.cost_usd,
            "is_partial": bill.is_partial,
            "is_sampled": bill.is_sampled or self.is_replay_sampled,
            "parts": bill.rows,
            "cache_misses": self.cache_misses,
            "savings": [each.values() for each in self.savings],
            "together_monthly_usd": self.together_monthly_usd,
            "notes": [*bill.notes, ESTIMATE, *(self.savings_notes if self.savings else [])],
        }


def build_profile(snapshot: Snapshot, chosen: Filter) -> Profile:
    with picked_turns(snapshot, chosen) as picked:
        traffic = Traffic(picked, _MOST_PASSES)
        savings = find_savings(traffic)
        return Profile(
            breakdown_of(snapshot, picked),
            _cache_misses(traffic),
            savings.ranked,
            savings.together_monthly_usd(),
            max((tried.effect.monthly_usd for tried in savings.replayed), default=0),
            any(tried.effect.is_upper_bound for tried in savings.replayed),
            traffic.is_sampled,
        )


def savings_in_background(
    snapshot: Snapshot, chosen: Filter
) -> AbstractContextManager[Future[list[Saving]]]:
    """Find the savings quickly, from a smaller sample."""

    def find(picked: Picked) -> list[Saving]:
        if not picked.totals["turns"]:
            return []
        return find_savings(Traffic(picked, _MOST_PASSES_IN_BACKGROUND)).ranked

    return in_background(snapshot, chosen, find)


def _cache_misses(traffic: Traffic) -> list[Row]:
    missed = defaultdict(list)
    for (service, agent), own in traffic.agents.items():
        for each in (request for conversation in own for request in conversation):
            if each.weight and (reason := each.row["cache_miss_reason"]):
                usd = each.row["cache_miss_usd"]
                missed[service, agent, reason, each.row["cache_miss_mistake"]].append(
                    {"passes": each.weight, "cost_usd": usd and usd * each.weight}
                )
    rows = [
        dict(zip(("service", "agent", "reason", "mistake"), key, strict=True))
        | {"passes": round(known_sum(own, "passes") or 0), "cost_usd": known_sum(own, "cost_usd")}
        for key, own in missed.items()
    ]
    return sorted(rows, key=lambda row: -(row["cost_usd"] or 0))
