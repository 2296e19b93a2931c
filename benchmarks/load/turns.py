"""Draws what happens in a service's turns: passes, tools, tokens, times and text."""

import json
import random
import string
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate
from typing import NamedTuple

RUNAWAY_PASSES = 25
_RUNAWAY_SHARE = 0.002
_FAILED_TOOL_SHARE = 0.03
_PASS_COUNTS = (1, 2, 3, 4, 5, 6, 8, 12)
_PASS_WEIGHTS = tuple(accumulate((18, 26, 22, 14, 9, 6, 4, 1)))
_OPEN_SESSIONS = 50
_VOCABULARY, _CORPUS_WORDS = 20_000, 1_000_000


class Service(NamedTuple):
    name: str
    agent: str
    model: str
    tools: tuple[str, ...]
    has_connector: bool = False


class Call(NamedTuple):
    tool: str
    arguments: str  # JSON, as is the result
    result: str
    failed: bool
    times: tuple[float, float]


class Pass(NamedTuple):
    times: tuple[float, float]  # of the model call
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    call: Call | None  # None in the pass that answers


@dataclass
class Session:
    id: str
    user: int
    tokens: int
    messages: list[str] = field(default_factory=list)  # JSON, kept by the shapes that record them


class Turn(NamedTuple):
    session: Session
    times: tuple[float, float]
    question: str
    passes: list[Pass]
    reply: str


class Draw(random.Random):
    def uuid(self) -> str:
        digits = f"{self.getrandbits(128):032x}"
        return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-{digits[16:20]}-{digits[20:]}"

    def text(self, mean_length: int) -> str:
        corpus = _corpus()
        start = self.randrange(len(corpus) - 2 * mean_length)
        return corpus[start : start + int(mean_length * (0.3 + 1.4 * self.random()))]


class Users:
    """The sessions of one service, of three turns on average."""

    def __init__(self, service: Service, draw: Draw, token_factor: int = 1) -> None:
        self._service, self._draw, self._token_factor = service, draw, token_factor
        self._sessions = [self._new_session() for _ in range(_OPEN_SESSIONS)]

    def turn(self, start: float, pass_count: int | None = None) -> Turn:
        draw = self._draw
        place = draw.randrange(_OPEN_SESSIONS)
        session = self._sessions[place]
        if draw.random() < 1 / 3:
            self._sessions[place] = self._new_session()
        is_runaway = pass_count is None and draw.random() < _RUNAWAY_SHARE
        drawn = draw.choices(_PASS_COUNTS, cum_weights=_PASS_WEIGHTS)[0]
        passes: list[Pass] = []
        at = start + 0.002
        for left in reversed(range(pass_count or (RUNAWAY_PASSES if is_runaway else drawn))):
            answered_at = at + draw.lognormvariate(-0.2, 0.5)
            call = self._call(answered_at + 0.001) if left else None
            if call and is_runaway and passes and (first := passes[0].call):
                call = first._replace(times=call.times)
            output = draw.randint(15, 60) if call else draw.randint(40, 400)
            tokens = session.tokens * self._token_factor
            cached = tokens // 1024 * 1024 if draw.random() < 0.4 else 0
            passes.append(Pass((at, answered_at), tokens, cached, output, call))
            session.tokens += output + (len(call.result) // 4 if call else 30)
            at = (call.times[1] if call else answered_at) + 0.002
        return Turn(session, (start, at), draw.text(120), passes, draw.text(350))

    def _new_session(self) -> Session:
        return Session(
            self._draw.uuid(), self._draw.randrange(50_000), self._draw.randint(900, 1500)
        )

    def _call(self, start: float) -> Call:
        draw = self._draw
        failed = draw.random() < _FAILED_TOOL_SHARE
        arguments = f'{{"query": "{draw.text(30)}", "id": {draw.getrandbits(24)}}}'
        result = {"error": draw.text(40)} if failed else {"summary": draw.text(350)}
        times = start, start + draw.lognormvariate(-2, 0.8)
        return Call(draw.choice(self._service.tools), arguments, json.dumps(result), failed, times)


@cache
def _corpus() -> str:
    """Made-up words at Zipf's frequencies, so that it compresses about as well as prose."""
    draw = random.Random(0)
    words = [
        "".join(draw.choices(string.ascii_lowercase, k=draw.randint(2, 4 if rank < 100 else 10)))
        for rank in range(_VOCABULARY)
    ]
    weights = [1 / rank for rank in range(1, _VOCABULARY + 1)]
    return " ".join(draw.choices(words, weights, k=_CORPUS_WORDS))
