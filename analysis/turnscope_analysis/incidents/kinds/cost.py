"""Cost spikes: more expensive turns, or more of them."""

from functools import partial

from turnscope_analysis.incidents.cost_split import FACTOR_UNITS, FACTORS, CostSplit
from turnscope_analysis.incidents.definitions import Kind, Measure, Subject, WatchedMetric, Words
from turnscope_analysis.incidents.evidence import change_evidence
from turnscope_analysis.incidents.folder import OUTSIDE_COST
from turnscope_analysis.incidents.sentences import subject_sentence, turns_and_time
from turnscope_analysis.present.values import format_value
from turnscope_analysis.sql import Row
from turnscope_core.text import counted, dollars

CAUSE_PHRASES = {
    "traffic": "more traffic",
    "passes": "more passes per turn",
    "history": "more input per pass",
    "output": "longer output",
    "cache": "fewer cache hits",
    "price": "a more expensive model or rate",
    "tools": "spending in tools or callbacks",
}
_OF_PASSES = "('pass', 'attempt', 'check', 'agent')"  # the purposes of the other charges
_SUBJECT_VERBS = {"passes": "is calls to", "price": "is the model", "tools": "was spent by"}

# A turn whose cost is partly unknown would read as a cheap one, so it has no say in cost.
COST = WatchedMetric(
    name="cost",
    title="cost per turn",
    unit="usd",
    counts="is_priced",
    amount="cost_usd",
    ratio="cost_ratio",
    contribution="if(is_priced, cost_usd, null)",
    is_clearly_worse="is_costly",
    evidence_columns=(
        "sum(cost_usd) as cost_usd",
        "avg(cost_usd) as cost_per_turn",
        "avg(pass_count) as passes_per_turn",
        "sum(input_tokens) / sum(pass_count) as input_per_pass",
        "sum(output_tokens) / sum(pass_count) as output_per_pass",
        "sum(cached_input_tokens) / sum(input_tokens) as cached_share",
        f"avg{OUTSIDE_COST} as tools_and_callbacks_per_turn",
    ),
)
TRAFFIC = Measure(name="traffic", title="turns per hour", unit="turns")

# Each factor varies far less than cost does, so it shows a change sooner. Tokens are weighed as
# price lists roughly weigh them, so that a new mix of them moves the last two little.
_factor = partial(WatchedMetric, counts="is_priced", ratio="cost_ratio", is_cost_factor=True)
_WEIGHED_INPUT = "coalesce(input_tokens, 0) - 0.9::double * coalesce(cached_input_tokens, 0)"
_FACTOR_METRICS = (
    _factor(name="passes", title="passes per turn", unit="passes", amount="pass_count"),
    _factor(
        name="output",
        title="output tokens per pass",
        unit="tokens",
        amount="output_tokens",
        base="pass_count",
    ),
    _factor(
        name="cache",
        title="share of the full input rate that was paid",
        unit="share",
        amount=_WEIGHED_INPUT,
        base="input_tokens",
    ),
    _factor(
        name="price",
        title="cost per weighed token",
        unit="usd",
        amount=f"cost_usd - {OUTSIDE_COST}",
        base=f"{_WEIGHED_INPUT} + 5::double * coalesce(output_tokens, 0)",
        judges_hour="fully_priced_turns >= model_turns",
    ),
)


def _words(finding: Row, _: Measure) -> Words:
    split, cause = CostSplit.from_row(finding), finding["cause"]
    ratio = split.cost_usd / split.baseline_cost_usd
    # A factor that fell matters as much to the sum as one that rose.
    named = [
        factor
        for factor in sorted(split.parts, key=split.parts.__getitem__, reverse=True)
        if abs(split.parts[factor]) >= 0.15 * split.excess_cost_usd
    ]
    rest = split.excess_cost_usd - sum(split.parts[factor] for factor in named)
    steps = [_step(split, factor) for factor in named]
    if abs(rest) >= 0.005 * split.excess_cost_usd:
        steps.append(f"the other factors {'add' if rest > 0 else 'save'} {dollars(abs(rest))}")
    unpriced = finding["unpriced_turns"]
    return f"Cost ×{ratio:.1f} from {CAUSE_PHRASES[cause]}", [
        f"{turns_and_time(finding, 'priced turn')} cost {dollars(split.cost_usd)} against a usual "
        f"{dollars(split.baseline_cost_usd)}, {dollars(split.excess_cost_usd)} more.",
        f"The {'cause' if len(named) == 1 else 'main cause'} is {cause}: {'; '.join(steps)}.",
        subject_sentence(finding, f"Most of the rise {_SUBJECT_VERBS.get(cause)} {{}}."),
        f"The true cost may be higher: {counted(unpriced, 'turn')} had no full price."
        if unpriced
        else "",
    ]


def _step(split: CostSplit, factor: str) -> str:
    unit, part = FACTOR_UNITS.get(factor, "count"), split.parts[factor]
    before, after = (format_value(side[factor], unit) for side in (split.before, split.after))
    effect = dollars(part) if part > 0 else f"{dollars(-part)} less"
    if factor == "traffic":
        return f"{after} turns came where {before} were expected ({effect})"
    return f"{FACTORS[factor]} went from {before} to {after} ({effect})"


KINDS = (
    Kind(
        name="cost_spike",
        measures=(COST, TRAFFIC, *_FACTOR_METRICS),
        words=_words,
        evidence=change_evidence,
        subjects={
            "passes": Subject("tool_calls", "tool"),
            "price": Subject("passes", "model", "cost_usd"),
            "tools": Subject(
                "charges",
                "coalesce(tool, if(purpose = 'summarizer', purpose, 'callback'))",
                "cost_usd",
                f"purpose not in {_OF_PASSES}",
            ),
        },
        pass_orders={
            "history": "input_tokens desc",
            "output": "output_tokens desc",
            "cache": "input_tokens - coalesce(cached_input_tokens, 0) desc",
            "price": "cost_usd desc",
            # The pass that called the tool which spent most.
            "tools": f"""pass_index not in (
                select coalesce(pass_index, 0) from tool_calls
                where turn_id = $turn and tool = (
                    select tool from charges
                    where turn_id = $turn and purpose not in {_OF_PASSES}
                    group by tool order by sum(cost_usd) desc limit 1
                )
            ), pass_index""",
        },
    ),
)
