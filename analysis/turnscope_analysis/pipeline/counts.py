"""What maintenance did."""

from collections import Counter
from dataclasses import dataclass, field, fields

from turnscope_analysis.store.damaged import DamagedFile


@dataclass
class Maintained:
    files: int = 0  # taken from the inbox
    spans: int = 0  # in those files, repeats included
    new_spans: int = 0
    traces: int = 0  # that the store did not have
    turns: int = 0  # how many more the store has
    ignored_spans: int = 0  # of turns that were forgotten, or frozen by retention
    merged_segments: int = 0
    expired_spans: int = 0
    expired_traces: int = 0  # whose derived rows went
    expired_files: int = 0  # that had been set aside as damaged
    restated_traces: int = 0  # backfilled; the JSON key of 0.1.0
    deleted_files: int = 0
    damaged: list[DamagedFile] = field(default_factory=list)
    discarded_spans: dict[str, int] = field(default_factory=dict)  # ignored or set aside, by reason

    def add(self, more: "Maintained") -> None:
        for each in fields(self):
            ours, theirs = getattr(self, each.name), getattr(more, each.name)
            is_tally = isinstance(ours, dict)
            setattr(
                self,
                each.name,
                dict(Counter(ours) + Counter(theirs)) if is_tally else ours + theirs,
            )
