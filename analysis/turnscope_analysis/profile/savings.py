"""Replays the proposed changes, and ranks those that pay."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

from turnscope_analysis.profile import proposals
from turnscope_analysis.profile.conversations import Conversation
from turnscope_analysis.profile.patterns import pattern_savings
from turnscope_analysis.profile.proposals import Evidence, Proposal
from turnscope_analysis.profile.replay import Change, Effect, replay
from turnscope_analysis.profile.saving import Basis, Saving
from turnscope_analysis.profile.traffic import Agent, Traffic, outside_loops
from turnscope_core.text import dollars


class _Tried(NamedTuple):
    proposal: Proposal
    agents: list[Agent]
    effect: Effect


@dataclass(frozen=True)
class Savings:
    traffic: Traffic
    ranked: list[Saving]  # the most dollars a month first
    replayed: list[_Tried]

    def together_monthly_usd(self) -> float | None:
        """The replayed changes made all at once. They overlap, so this is not their sum."""
        if len(self.replayed) < 2:
            return None
        changes: dict[Agent, Change] = defaultdict(Change)
        for proposal, agents, _ in self.replayed:
            for agent in agents:
                changes[agent] |= proposal.change
        return sum(
            replay(self.traffic, self.traffic.agents[agent], change).monthly_usd
            for agent, change in changes.items()
        )


def find_savings(traffic: Traffic) -> Savings:
    called: dict[Agent, set[str]] = defaultdict(set)
    for row in traffic.picked.space.rows("called_tools"):
        called[row["service"], row["agent"]].add(row["tool"])
    # The replays need no cursor, so DuckDB looks for the other patterns meanwhile.
    with ThreadPoolExecutor(1) as pool:
        patterns = pool.submit(list, pattern_savings(traffic))
        offers = _offers(traffic, called)
        replayed = [each for agents, offered in offers for each in _best(traffic, agents, offered)]
    found = [*(_saving(traffic, *tried) for tried in replayed), *patterns.result()]
    return Savings(traffic, sorted(found, key=lambda each: -(each.monthly_usd or 0)), replayed)


def _offers(
    traffic: Traffic, called: dict[Agent, set[str]]
) -> Iterator[tuple[list[Agent], Iterable[Proposal]]]:
    services = defaultdict(list)
    for agent in sorted(traffic.agents, key=str):
        current = [each for each in outside_loops(traffic.agents[agent]) if each.monthly]
        seen = Evidence(current, traffic.is_sampled)
        if not seen.requests:
            continue
        services[agent[0]].append((agent, seen))
        # Some frameworks do not say which agent called a tool.
        yield [agent], proposals.unused_tools(seen, called[agent] | called[agent[0], None])
        for propose in (proposals.broken_cache, proposals.uncached_history, proposals.long_history):
            yield [agent], propose(seen)
    # One cap shortens a result for every agent that reads it.
    for own in services.values():
        requests = [each for _, seen in own for each in seen.requests]
        for proposal in proposals.large_results(Evidence(requests, traffic.is_sampled)):
            (tool,) = proposal.change.max_result_tokens
            yield [agent for agent, seen in own if seen.has_results_of(tool)], [proposal]


def _best(traffic: Traffic, agents: list[Agent], offered: Iterable[Proposal]) -> Iterator[_Tried]:
    """The one of these alternatives that saves most, if that is enough and no fluke of a sample."""
    own: list[Conversation] = [each for agent in agents for each in traffic.agents[agent]]
    tried = [_Tried(each, agents, replay(traffic, own, each.change)) for each in offered]
    if tried:
        best = max(tried, key=lambda each: each.effect.monthly_usd)
        spent = sum(each.monthly * each.row["cost_usd"] for each in outside_loops(own))
        monthly = best.effect.monthly_usd
        if (
            monthly > best.proposal.least_share * spent > 0
            and best.effect.monthly_margin_usd < monthly
        ):
            yield best


def _saving(traffic: Traffic, proposal: Proposal, agents: list[Agent], effect: Effect) -> Saving:
    service, agent = agents[0]
    basis = Basis.of(traffic.picked.months, service)
    sampling = f", by a sample that may be off by {dollars(effect.monthly_margin_usd)}"
    # On an earlier release, the same change may do something else.
    release = {"release": basis.releases[0]} if any(basis.releases[:1]) else {}
    return Saving(
        kind=proposal.kind,
        service=service,
        agent=agent if len(agents) == 1 else None,
        title=proposal.title,
        evidence=proposal.evidence,
        remedy=proposal.remedy,
        code=proposal.code,
        cost_usd=effect.saved_usd,
        monthly_usd=effect.monthly_usd,
        basis=basis.words(with_releases=True) + sampling * traffic.is_sampled,
        is_rough=basis.is_thin,
        is_upper_bound=effect.is_upper_bound,
        backtest=proposal.backtest and proposal.backtest | release,
    )
