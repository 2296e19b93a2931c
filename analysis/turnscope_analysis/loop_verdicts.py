"""Applies the guard's own loop rule to the turns that the SQL models find repeating."""

from itertools import groupby
from operator import itemgetter

import pyarrow as pa
from duckdb import DuckDBPyConnection

from turnscope_core.loops.rule import LoopDetector, Step

_LOOPS = pa.schema(
    [
        ("turn", pa.uint64()),
        ("loop_kind", pa.string()),
        ("loop_tool", pa.string()),
        ("loop_count", pa.int64()),
        ("loop_evidence", pa.string()),
        ("wasted_passes", pa.list_(pa.int64())),
        ("proving_passes", pa.list_(pa.int64())),
    ]
)
_STEPS = f"select turn, has_ended, {', '.join(Step._fields)} from loop_steps order by turn, place"


def judge_loops(con: DuckDBPyConnection) -> pa.Table:
    """One row per turn of the model `loop_steps` that has a proven loop."""
    verdicts = []
    for (turn, has_ended), rows in groupby(con.execute(_STEPS).fetchall(), itemgetter(0, 1)):
        detector = LoopDetector()
        steps = (Step._make(row[2:]) for row in rows)
        proving = {step.pass_index for step in steps if detector.add(step)}
        if loop := detector.loop(has_ended=has_ended):
            found = (loop.kind, loop.tool, loop.times, loop.evidence)
            values = (turn, *found, list(loop.wasted_passes), list(proving))
            verdicts.append(dict(zip(_LOOPS.names, values, strict=True)))
    return pa.Table.from_pylist(verdicts, _LOOPS)
