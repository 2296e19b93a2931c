"""Hands a turn's tool calls and replies to the loop rule as they end."""

from typing import Any

from google.adk.models.llm_request import LlmRequest
from google.genai.types import Content

from turnscope_agent.recorder.call_records import ToolCallRecord
from turnscope_agent.recorder.pass_records import PassRecord
from turnscope_core.fingerprints import fingerprint
from turnscope_core.loops.results import CUE_MESSAGES, cue_fingerprint, timeless_hash
from turnscope_core.loops.rule import Loop, LoopDetector, Step


class LoopSteps:
    def __init__(self, key: bytes) -> None:
        self._key = key
        # The rule runs only when a guard or a report asks. The store applies it for itself.
        self._detector: LoopDetector | None = None
        self._unread: list[Step | ToolCallRecord] = []
        self._looping: dict[str | None, None] = {}
        self._replies: set[str] = set()
        self._copies = 0

    def add_call(self, call: ToolCallRecord) -> None:
        self._unread.append(call)

    def add_reply(self, done: PassRecord, columns: dict[str, str]) -> None:
        """`columns` are those that `read_reply` gave."""
        cue, reply = columns.get("cue_fingerprint"), columns["reply_fingerprint"]
        self._unread.append(
            Step(
                done.number, done.agent, None, cue, reply, agent_copy=done.agent_copy, is_reply=True
            )
        )

    def caught_up(self) -> LoopDetector:
        """The rule, once it has read every step so far."""
        detector = self._detector = self._detector or LoopDetector()
        steps, self._unread = self._unread, []
        for each in steps:
            step = each.step() if isinstance(each, ToolCallRecord) else each
            if detector.add(step):
                self._looping[step.agent] = None
        return detector

    def take_evidence(self) -> dict[str | None, Loop]:
        """The loop of each agent that has repeated itself since this was last called."""
        detector = self.caught_up()
        agents, self._looping = self._looping, {}
        return {agent: detector.latest(agent) for agent in agents}

    def new_copy(self) -> str:
        """A name for a run of an agent that is judged apart from its other runs."""
        self._copies += 1
        return str(self._copies)

    def read_reply(self, text: str, request: LlmRequest) -> dict[str, str]:
        """The columns by which a pass's reply is compared."""
        reply = fingerprint(text.strip(), self._key)
        if reply not in self._replies:  # the rule reads the cue only of a reply that came before
            self._replies.add(reply)
            return {"reply_fingerprint": reply}
        newest = [_shown(each) for each in request.contents[-CUE_MESSAGES:]]
        cue = cue_fingerprint(
            timeless_hash(str(request.config.system_instruction)), newest, self._key
        )
        return {"reply_fingerprint": reply, "cue_fingerprint": cue}


def _shown(message: Content) -> list[Any]:
    """Tool calls and their results are left out, since the rule judges them for themselves."""
    parts = (part for part in message.parts or () if not part.thought)
    return [part.text or part.inline_data or part.file_data for part in parts]
