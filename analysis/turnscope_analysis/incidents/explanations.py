"""Explains the incidents that are changes in input, each only as often as its turns change."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import msgspec

from turnscope_analysis.incidents.inputs import InputChange, Sample
from turnscope_analysis.sql import Runner, literal


@dataclass(frozen=True)
class Explanation:
    incident_id: str
    signature: str  # of the cause and the turns that were compared
    since: datetime  # it rests on the turns from then
    until: datetime
    change: InputChange | None
    example_turn_ids: list[str] | None


def explain_inputs(runner: Runner, earlier: Sequence[Explanation]) -> list[Explanation]:
    """Leave the table `input_changes`. `earlier` must not rest on hours that have changed since."""
    runner.build(["explain/input_causes", "explain/input_turns"])
    known = {(each.incident_id, each.signature): each for each in earlier}
    wanted = runner.rows("explain/input_signatures")
    causes = {row["key"]: row["cause"] for row in wanted if (row["key"], row["hash"]) not in known}
    sample = Sample(runner.con, f"from input_turns where key in {literal([*causes])}", causes)
    explanations = []
    for row in wanted:
        key, signature = row["key"], row["hash"]
        if key in causes:
            change = sample.explain(key)
            examples = (change and sample.examples(key, change)) or None
            known[key, signature] = Explanation(
                key, signature, row["since"], row["until"], change, examples
            )
        explanations.append(known[key, signature])
    runner.build(["explain/input_changes"], changes=msgspec.json.encode(explanations).decode())
    return explanations
