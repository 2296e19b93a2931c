"""Works out from the log how each incident stands: its status, its owner and its mute."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple, get_args

import msgspec

from turnscope_analysis.decisions.entry import Decision
from turnscope_analysis.decisions.seen import Seen, has_gone_on, how_much_worse
from turnscope_analysis.incidents.public_tables import State
from turnscope_analysis.sql import Row
from turnscope_core.text import printable

TOPIC = "incident"
Action = Literal["ack", "resolve", "reopen", "mute", "unmute", "note"]
ACTIONS: tuple[Action, ...] = get_args(Action)
STATUS_ACTIONS = ("ack", "resolve", "reopen")
# What each action is called once it has been taken.
EVENTS = {
    "ack": "acknowledged",
    "resolve": "resolved",
    "reopen": "reopened",
    "mute": "muted",
    "unmute": "unmuted",
    "note": "note",
}
# What the functions here need to know of an incident.
INCIDENTS = f"""
    select
        incident_id, group_id, {", ".join(Seen.__struct_fields__)}, running_turns, is_costly,
        kind, is_change, shown_since, metric, unit, baseline, recovered_at, came_back_at
    from stored_findings"""


class Facts(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    incidents: dict[str, Seen]  # those that the decision is about, by id
    is_for_group: bool = False  # it also covers those that had begun, and are found later
    spared: frozenset[str] = frozenset()  # members of the group that it leaves as they are


_FACTS = msgspec.json.Decoder(Facts)


class Applied(NamedTuple):
    decision: Decision
    seen: Seen


class Lapse(NamedTuple):
    """Why an acknowledgement or a resolution no longer holds."""

    code: str
    phrase: str


@dataclass
class Case:
    """An incident, and the decisions that apply to it, oldest first."""

    incident: Row
    decisions: list[Applied] = field(default_factory=list)

    def lapse_of(self, applied: Applied, now: Seen) -> Lapse | None:
        (decision, then), incident = applied, self.incident
        if decision.action == "reopen":
            return None
        came_back_at = incident["came_back_at"]
        if came_back_at and max(decision.at, then.ended_at) < came_back_at <= now.ended_at:
            return _CAME_BACK
        is_taken_for_over = decision.action == "resolve" or not then.is_ongoing
        if is_taken_for_over and has_gone_on(now, then, incident, decision.at):
            return Lapse("went_on", "it went on") if then.is_ongoing else _CAME_BACK
        if decision.action == "ack" and (phrase := how_much_worse(now, then, incident)):
            return Lapse("worse", phrase)
        return None

    def state(self, now: datetime) -> State:
        state = State(self.incident["incident_id"])
        latest = mute = None
        for applied in self.decisions:
            decision = applied.decision
            if decision.action in STATUS_ACTIONS:
                latest = applied
            if decision.action == "ack":
                state.acknowledged_at, state.acknowledged_by = decision.at, decision.by
            elif decision.action == "reopen":
                state.acknowledged_at = state.acknowledged_by = None
            elif decision.action == "mute":
                mute = decision
            elif decision.action == "unmute":
                mute = None
                state.is_unmuted |= applied.seen.is_muted_by_settings
        if mute and (mute.until is None or now < mute.until):
            state.muted_at, state.muted_by = mute.at, mute.by
            state.muted_until, state.mute_reason = mute.until, mute.text
        if latest:
            self._set_status(state, latest)
        return state

    def _set_status(self, state: State, latest: Applied) -> None:
        decision, then = latest
        lapse = self.lapse_of(latest, Seen.of(self.incident))
        state.decided_at = decision.at
        # A decision about an incident that had already ended is a follow-up, and so it stands.
        is_standing = not lapse and (decision.action == "resolve" or not then.is_ongoing)
        if self.incident["recovered_at"] and not is_standing:
            return  # its recovery resolves it
        verb = EVENTS[decision.action]
        done = f"{printable(decision.by)} {verb} it at {decision.at:%b %d %H:%M} UTC"
        state.status_note = f"{done}, but {lapse.phrase}." if lapse else f"{done}."
        if lapse or decision.action == "reopen":
            state.status, state.reopened_because = "open", lapse.code if lapse else "decision"
        else:
            state.status = verb
        if state.status == "resolved":
            state.resolved_at, state.resolved_by = decision.at, decision.by


_CAME_BACK = Lapse("came_back", "it came back")


def cases(
    entries: Iterable[Decision], incidents: Sequence[Row], *, with_lapsed: bool = False
) -> dict[str, Case]:
    """One for each id that a decision applies to. An incident that has lapsed has an empty row."""
    finder, found = _Finder(incidents), dict[str, Case]()
    for decision in entries:
        if decision.topic == TOPIC and decision.action in ACTIONS:
            for incident_id, seen in finder.covered_by(decision).items():
                if incident_id not in found:
                    if not (with_lapsed or incident_id in finder.by_id):
                        continue
                    found[incident_id] = Case(finder.by_id.get(incident_id, {}))
                found[incident_id].decisions.append(Applied(decision, seen))
    return found


def states(entries: Iterable[Decision], incidents: Sequence[Row], now: datetime) -> list[State]:
    deciding = (each for each in entries if each.action != "note")
    return [case.state(now) for case in cases(deciding, incidents).values()]


class _Finder:
    def __init__(self, incidents: Sequence[Row]) -> None:
        self.by_id = {each["incident_id"]: each for each in incidents}
        self._by_key, self._by_group = defaultdict(list), defaultdict(list)
        for each in incidents:
            self._by_key[each["identity_key"]].append(each)
            self._by_group[each["group_id"]].append(each)

    def covered_by(self, decision: Decision) -> dict[str, Seen]:
        try:
            facts = _FACTS.decode(decision.facts)
        except msgspec.DecodeError:
            return {}  # a later release wrote it
        covered, groups = {}, set()
        for decided_id, seen in facts.incidents.items():
            incident = self.by_id.get(decided_id) or self._successor(seen)
            covered[incident["incident_id"] if incident else decided_id] = seen
            if incident and facts.is_for_group:
                groups.add(incident["group_id"])
        if groups:
            later = self._found_later(decision, covered, groups)
            covered |= {id_: seen for id_, seen in later.items() if id_ not in facts.spared}
        return covered

    def _found_later(
        self, decision: Decision, covered: dict[str, Seen], groups: set[str]
    ) -> dict[str, Seen]:
        members = (each for group in groups for each in self._by_group[group])
        if not (newcomers := [each for each in members if each["incident_id"] not in covered]):
            return {}
        seen = Seen.together(covered.values())
        # A mute holds however large its incidents grow, so a newcomer is set against them as now.
        now = Seen.together([Seen.of(self.by_id[id_]) for id_ in covered if id_ in self.by_id])
        return {
            each["incident_id"]: seen
            for each in newcomers
            # One that began afterwards is news, such as a burst on top of an old spike.
            if each["started_at"] <= max(decision.at, seen.ended_at)
            and not (decision.action == "mute" and how_much_worse(Seen.of(each), now, each))
        }

    def _successor(self, seen: Seen) -> Row | None:
        """Late spans may have joined it to another, or the record of ids may have been lost."""
        for each in self._by_key.get(seen.identity_key, ()):
            if each["started_at"] <= seen.ended_at and seen.started_at <= each["ended_at"]:
                return each
        return None
