"""A 5,000-pass turn, and a store left with 20,000 tiny inbox files."""

import json
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.load.traffic import ADK_SERVICES, DAY, Traffic, as_stored
from benchmarks.plan import Plan, progress
from benchmarks.processes import Usage, measure_command
from benchmarks.results import Row, count, require_equal
from turnscope_analysis.pipeline import Maintainer
from turnscope_core.settings import Settings
from turnscope_ingest.storage import layout
from turnscope_ingest.storage.inbox import Inbox, encode

LONG_TURN_PASSES = 5_000
TINY_FILES = 20_000
_TOTALS = "select count(*) turns, sum(pass_count)::int passes, min(turn_id) id from turns"


def run(plan: Plan) -> Iterator[Row]:
    yield from _long_turn(plan, plan.scaled(LONG_TURN_PASSES, at_least=2))
    yield _tiny_files(plan, plan.scaled(TINY_FILES, at_least=4))


def _long_turn(plan: Plan, passes: int) -> Iterator[Row]:
    progress(f"A turn of {passes:,} passes")
    traffic = Traffic(1, time.time() - DAY, 1, services=ADK_SERVICES[:1], pass_count=passes)
    rounds = []
    with plan.scratch() as folder, Maintainer(folder / "store", Settings()) as maintainer:
        for request in traffic.requests():
            Inbox(folder / "store").put(as_stored([request]))
            began = time.perf_counter()
            maintainer.run()
            rounds.append(time.perf_counter() - began)
        turn_id, _ = _read_totals(folder / "store", 1, passes)
        _, showing = measure_command("show", "--store", folder / "store", turn_id)
    detail = f"it arrives in {len(rounds)} batches, each maintained; all take {sum(rounds):.1f} s"
    yield Row(f"The last batch of a {count(passes)}-pass turn", rounds[-1], " s", detail)
    yield Row("`turnscope show` of that turn", showing.seconds, " s", str(showing))


def _tiny_files(plan: Plan, files: int) -> Row:
    progress(f"{files:,} tiny inbox files")
    requests = list(Traffic(files, time.time() - DAY, DAY).requests())
    spans = as_stored(requests)
    with plan.scratch() as folder:
        Inbox(folder / "store").create()
        inbox = folder / "store" / layout.INBOX_TIERS[0]
        inbox.mkdir(exist_ok=True)
        for number in range(files):  # not by `put`, whose syncs would only slow the set-up
            start, end = (len(spans) * each // files for each in (number, number + 1))
            (inbox / f"{layout.unique_name()}.parquet").write_bytes(encode(spans[start:end]))
        _, usage = _read_totals(folder / "store", files, sum(each.passes for each in requests))
    detail = f"{count(len(spans))} spans, {usage}"
    return Row(
        f"The first query after {count(files)} tiny inbox files", usage.seconds, " s", detail
    )


def _read_totals(store: Path, turns: int, passes: int) -> tuple[str, Usage]:
    """Checks the store's totals. Gives a turn's id, and what the command took."""
    output, usage = measure_command("sql", "--store", store, "--format", "json", _TOTALS)
    [totals] = json.loads(output)
    require_equal("Turns and passes", (totals["turns"], totals["passes"]), (turns, passes))
    return totals["id"], usage
