"""Scores the loop rule on real agents' trajectories, sent as spans through the whole pipeline."""

import json
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from turnscope_analysis.pipeline import open_snapshot
from turnscope_core.settings import Settings
from turnscope_ingest.tracefiles import ingest

FILES = {
    "retail": "agentrx_tau_retail/turns.jsonl",
    "openhands": "llm_agents_study/openhands.turns.jsonl",
    "repairagent": "llm_agents_study/repairagent.turns.jsonl",
}
# The study labels pairs of adjacent steps. Calling a turn with this many a loop is our stand-in.
REPETITIONS_IN_A_LOOP = 3
_START_SECONDS = 1_772_409_600  # any past time will do

Json = dict[str, Any]


@dataclass(frozen=True)
class Verdict:
    source: str
    is_loop: bool | None  # None without usable labels
    is_flagged: bool


@dataclass(frozen=True)
class Scores:
    verdicts: list[Verdict]
    turns_in_incidents: dict[tuple[str, str], int]  # by source and kind

    def count(self, *sources: str, **wanted: bool | None) -> int:
        return sum(
            verdict.source in sources and all(getattr(verdict, k) is v for k, v in wanted.items())
            for verdict in self.verdicts
        )


def score(folder: Path, *, with_content: bool) -> Scores:
    turns = {
        sha256(f"{source}{number}".encode()).hexdigest()[:32]: (source, json.loads(line))
        for source, name in FILES.items()
        for number, line in enumerate((folder / name).read_text("utf-8").splitlines())
    }
    with TemporaryDirectory() as scratch:
        file, store = Path(scratch, "traces.jsonl"), str(Path(scratch, "store"))
        requests = (
            _request(trace_id, source, turn, _START_SECONDS + 600 * number, with_content)
            for number, (trace_id, (source, turn)) in enumerate(turns.items())
        )
        file.write_text("".join(json.dumps(request) + "\n" for request in requests), "utf-8")
        ingest([str(file)], store, Settings())
        with open_snapshot(store, Settings()) as snapshot:
            flags = dict(snapshot.execute("select trace_id, is_runaway from turns").fetchall())
            folded = snapshot.execute(
                "select service, kind, sum(turn_count) from incidents group by all"
            ).fetchall()
    return Scores(
        [Verdict(source, _label(turn), flags[key]) for key, (source, turn) in turns.items()],
        {(source, kind): count for source, kind, count in folded},
    )


def _label(turn: Json) -> bool | None:
    if not turn.get("labels_aligned"):
        return None
    return bool(turn["human_repetitions"] >= REPETITIONS_IN_A_LOOP)


def _request(trace_id: str, source: str, turn: Json, start: int, with_content: bool) -> Json:
    """One turn in the GenAI conventions. The files' hashes stand in for arguments and results."""
    spans: list[Json] = []

    def add(operation: str, first: int, last: int, values: Json, failed: bool = False) -> None:
        attributes = {"gen_ai.operation.name": operation, "gen_ai.agent.name": source} | values
        spans.append(
            {
                "traceId": trace_id,
                "spanId": f"{len(spans) + 1:016x}",
                "parentSpanId": f"{1:016x}" if spans else "",
                "name": operation,
                "startTimeUnixNano": str(start * 10**9 + first * 10**6),
                "endTimeUnixNano": str(start * 10**9 + last * 10**6),
                "status": {"code": 2} if failed else {},
                "attributes": [
                    {"key": key, "value": {"stringValue": value}}
                    for key, value in attributes.items()
                    if value is not None
                ],
            }
        )

    add("invoke_agent", 0, 1000 * len(turn["passes"]) + 1, {})
    for index, each in enumerate(turn["passes"]):
        add("chat", 1000 * index + 1, 1000 * index + 500, {"gen_ai.request.model": "unknown"})
        for offset, call in enumerate(each["tools"], 1000 * index + 501):
            values = {"gen_ai.tool.name": call["name"]}
            if with_content:
                values["gen_ai.tool.call.arguments"] = call["args_sha"]
                values["gen_ai.tool.call.result"] = call["result_sha"]
            # The files have no status. Only the retail tools mark their failures plainly.
            failed = (call["result_head"] or "").startswith("Error")
            add("execute_tool", offset, offset + 1, values, failed)
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": source}}]}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}
