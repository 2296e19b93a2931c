"""Plants one mistake in a real ADK app with a release, and scores what the incidents say of it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from random import Random
from tempfile import TemporaryDirectory

from evaluation.apps import MODELS, Design, Tool, draw_design, serve
from turnscope_analysis.pipeline import open_snapshot
from turnscope_analysis.sql import Row
from turnscope_core.settings import Settings
from turnscope_examples.record.clock import run_simulated
from turnscope_examples.tokenizing import Entry, PrefixCache
from turnscope_examples.tokens import Label, tokenize

START = datetime(2026, 3, 3, 5, tzinfo=UTC)
_APPS_PER_STORE = 20
_CACHED_RATE, _OUTPUT_RATE = 0.1, 8  # against the rate of input, roughly
_CLOCKS = ("%Y-%m-%dT%H:%M:%S", "%A, %B %d, %Y at %I:%M:%S %p", "%d/%m/%Y %H:%M:%S", "%s")
_CONVERSATION = ("user", "model", "tool_result")

Ledger = Sequence[Entry]


@dataclass(frozen=True)
class Traffic:
    hours_before: int = 14
    hours_after: int = 14
    turns_per_hour: float = 4
    least_sessions_per_hour: float = 1

    def sessions(self, design: Design, hours: int) -> int:
        by_turns = self.turns_per_hour / (sum(design.session_turns) / 2)
        return round(hours * max(by_turns, self.least_sessions_per_hour))


@dataclass(frozen=True)
class Mistake:
    cause: str | None
    part: str | None  # or `conversation`, for whichever of its parts the ledgers show
    # The next release, from this one and its ledger.
    make: Callable[[Design, Ledger, Random], Design]
    # Makes the app one in which the mistake costs money: a cache can break only if it is warm.
    prepare: Callable[[Design, Random], Design] = lambda design, _: design


@dataclass(frozen=True)
class Trial:
    seed: int
    name: str
    before: Design
    after: Design
    cost_ratio: float  # per pass, at one model's prices
    answers: set[tuple[str | None, str | None]]  # each part and subject that is right
    incidents: list[Row] = field(default_factory=list)

    @property
    def spike(self) -> Row | None:
        return next((each for each in self.incidents if each["kind"] == "cost_spike"), None)

    @property
    def is_right(self) -> bool:
        if self.name == "harmless":
            return not self.incidents
        return bool(
            (spike := self.spike)
            and spike["cause"] == MISTAKES[self.name].cause
            and (spike["input_part"], spike["subject"]) in self.answers
        )

    @property
    def is_one_incident(self) -> bool:
        """One spike, and beside it only a kind that says the same, in its group."""
        kinds = sorted(each["kind"] for each in self.incidents)
        if self.name == "trimming_off" and kinds == ["cost_spike", "untrimmed_history"]:
            return len({each["group_id"] for each in self.incidents}) == 1
        return kinds == ["cost_spike"]


def _costs(ledger: Ledger) -> Counter[Label]:
    """Per pass, in tokens at the full rate of input."""
    costs: Counter[Label] = Counter()
    for entry in ledger:
        costs["output", None] += _OUTPUT_RATE * entry.output_tokens
        for label, tokens in entry.tokens.items():
            costs[label] += round(tokens - (1 - _CACHED_RATE) * entry.cached[label])
    return Counter({label: cost // len(ledger) for label, cost in costs.items()})


def _scale(ledger: Ledger, random: Random, part: str, name: str | None = None) -> float:
    """How many times its own size a part must gain, for the cost to rise 2.5 to 5 times."""
    costs = _costs(ledger)
    own = sum(cost for label, cost in costs.items() if label == (part, name or label[1]))
    return random.uniform(1.5, 4) * costs.total() / own


def _large_result(design: Design, ledger: Ledger, random: Random) -> Design:
    tool = random.choice([each for each in design.tools if each.result_length])
    length = round(tool.result_length * (1 + _scale(ledger, random, "tool_result", tool.name)))
    larger = replace(tool, result_length=length)
    return replace(design, tools=tuple(larger if each is tool else each for each in design.tools))


def _added_tools(design: Design, ledger: Ledger, random: Random) -> Design:
    declared = sum(tokens for (part, _), tokens in ledger[0].tokens.items() if part == "tools")
    count, prefix = random.randint(5, 25), random.choice(("crm", "jira", "billing_api"))
    words = round(declared * _scale(ledger, random, "tools") / count)
    added = (Tool(f"{prefix}_{number + 1}", words) for number in range(count))
    return replace(design, tools=(*design.tools, *added))


def _longer_instruction(design: Design, ledger: Ledger, random: Random) -> Design:
    words = design.instruction_words * (1 + _scale(ledger, random, "instruction"))
    return replace(design, instruction_words=round(words))


def _sliding_window(design: Design, _: Ledger, random: Random) -> Design:
    turns = design.session_turns[0] // 2 + 1
    if random.random() < 0.5:
        return replace(design, kept_turns=turns)
    return replace(design, kept_messages=4 * turns - 3)


def _harmless(design: Design, _: Ledger, random: Random) -> Design:
    """A new wording, one small tool more, and the tools in a new but fixed order."""
    tools = [*design.tools, Tool("leave_feedback", 15)]
    words = round(design.instruction_words * random.uniform(0.9, 1.1))
    shuffled = tuple(random.sample(tools, len(tools)))
    return replace(design, wording=1, instruction_words=words, tools=shuffled)


def _with_results(design: Design, random: Random, shortest: int) -> Design:
    tools = (
        replace(tool, result_length=random.randint(shortest, 2 * shortest))
        if tool.result_length
        else tool
        for tool in design.tools
    )
    return replace(design, tools=tuple(tools))


def _warm(design: Design, random: Random) -> Design:
    return replace(
        design,
        cache=(*design.cache[:2], random.choice((300, 3600, 86_400))),
        pause_seconds=random.choice((20, 60)),
        session_turns=random.choice(((2, 4), (3, 6))),
        instruction_words=max(design.instruction_words, 1000),
    )


def _warm_history(design: Design, random: Random) -> Design:
    return replace(_with_results(_warm(design, random), random, 4000), session_turns=(3, 6))


def _long_sessions(design: Design, random: Random) -> Design:
    turns = random.randint(8, 10)
    design = _with_results(_warm(design, random), random, 8000)
    return replace(design, session_turns=(turns, turns + 1), most_steps=1, parallel_share=0)


def _trimmed(design: Design, random: Random) -> Design:
    """With no cache, or one that expires between turns. A warm one makes a long history cheap."""
    return replace(
        _with_results(design, random, 4000),
        kept_turns=random.randint(1, 2),
        session_turns=(6, 8),
        most_steps=random.randint(1, 2),
        pause_seconds=200,
        cache=(*design.cache[:2], random.choice((0, 120))),
    )


MISTAKES = {
    "large_result": Mistake("history", "tool_result", _large_result),
    "added_tools": Mistake("history", "tools", _added_tools),
    "longer_instruction": Mistake("history", "instruction", _longer_instruction),
    "clock": Mistake(
        "cache", "instruction", lambda d, _, random: replace(d, clock=random.choice(_CLOCKS)), _warm
    ),
    "shuffled_tools": Mistake(
        "cache", "tools", lambda d, *_: replace(d, shuffles_tools=True), _warm_history
    ),
    "sliding_window": Mistake("cache", "conversation", _sliding_window, _long_sessions),
    "trimming_off": Mistake(
        "history", "conversation", lambda d, *_: replace(d, kept_turns=None), _trimmed
    ),
    "expensive_model": Mistake(
        "price", None, lambda d, *_: replace(d, model=MODELS[MODELS.index(d.model) + 1])
    ),
    "harmless": Mistake(None, None, _harmless),
}


def run_trial(seed: int, name: str, store: str, traffic: Traffic) -> Trial:
    random, mistake = Random(f"{seed} {name}"), MISTAKES[name]
    before = mistake.prepare(draw_design(f"{name}_{seed}", random), random)
    cache = PrefixCache(*before.cache)

    async def release(design: Design, name: str, hours: int) -> Ledger:
        return await serve(design, name, hours, traffic.sessions(design, hours), store, cache)

    async def both_releases() -> Trial:
        old = await release(before, "1.0", traffic.hours_before)
        after = mistake.make(before, old, random)
        new = await release(after, "1.1", traffic.hours_after)
        costs = _costs(old), _costs(new)
        answers = _answers(mistake, before, after, *costs)
        return Trial(seed, name, before, after, costs[1].total() / costs[0].total(), answers)

    try:
        return run_simulated(both_releases(), START)
    finally:
        tokenize.cache_clear()


def _answers(
    mistake: Mistake, before: Design, after: Design, old: Counter[Label], new: Counter[Label]
) -> set[tuple[str | None, str | None]]:
    if mistake.cause == "price":
        return {(None, after.model)}
    if mistake.part == "tool_result":
        return {("tool_result", tool.name) for tool in after.tools if tool not in before.tools}
    if mistake.part != "conversation":
        return {(mistake.part, None)}
    rises = Counter(
        {label: rise for label, rise in (new - old).items() if label[0] in _CONVERSATION}
    )
    part = max(_CONVERSATION, key=lambda p: sum(r for label, r in rises.items() if label[0] == p))
    if mistake.cause == "cache":
        return {(part, None)}  # no tool breaks the cache
    # A tool stands out at 60% of its part's rise. Near that line, either answer is right.
    own = Counter({label[1]: rise for label, rise in rises.items() if label[0] == part})
    ((tool, rise),) = own.most_common(1)
    share = rise / own.total()
    return {(part, name) for name, fits in ((tool, share >= 0.5), (None, share <= 0.7)) if fits}


def judge(seeds: Sequence[int]) -> Iterator[Trial]:
    """Each seed gives one app, and the mistakes take turns."""
    names, traffic = list(MISTAKES), Traffic()
    for first in range(0, len(seeds), _APPS_PER_STORE):
        with TemporaryDirectory() as store:
            batch = seeds[first : first + _APPS_PER_STORE]
            trials = [run_trial(seed, names[seed % len(names)], store, traffic) for seed in batch]
            yield from with_incidents(trials, store, Settings())


def with_incidents(trials: Sequence[Trial], store: str, settings: Settings) -> list[Trial]:
    with open_snapshot(store, settings) as snapshot:
        # The longest-running app makes the others' end look like a silence.
        found = snapshot.rows("from incidents where kind <> 'silence' order by rank")
    return [
        replace(trial, incidents=[row for row in found if row["service"] == trial.before.name])
        for trial in trials
    ]
