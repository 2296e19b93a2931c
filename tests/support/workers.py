"""Workers that send all their turns under one trace id, in the shapes that they really have."""

from tests.support.stores import LOOKUP
from tests.support.traces import ADK, MODEL, START, Trace

DAY = 86_400_000


class Worker(Trace):
    """Its root span is sent only by `root`. Each turn's spans hold its user's name."""

    def __init__(self, start=START, *, has_messages=True, has_connector=False, has_adk=True):
        super().__init__(start)
        self.root_id = self.new_id()
        self._shape = has_messages, has_connector, has_adk

    def root(self, end=1, attributes=None):
        self.span(
            "worker", 0, end, attributes or {"turnscope.label.pool": "a"}, spanId=self.root_id
        )
        return self

    def turn(self, user, start, passes=(LOOKUP, [])):
        has_messages, has_connector, has_adk = self._shape
        parent, end = self.root_id, start + 100 * len(passes) + 10
        if has_messages:
            asked = {"user.id": user, "question": f"{user}-question"}
            parent = self.span("message", start - 5, end + 5, asked, parent=parent)
            self.span("db", start - 4, start - 3, {"row": f"{user}-row"}, parent=parent)
        first, host = len(self.spans), parent
        if has_adk:
            host = self.adk_turn(passes, start=start, session=f"{user}-chat", parent=parent)
            self.spans[first][1]["attributes"].append(
                {"key": "user.id", "value": {"stringValue": user}}
            )
        if has_connector:
            calls = [s["spanId"] for _, s in self.spans[first:] if s["name"].startswith("generate")]
            who = {"turn_id": self.new_id(), "user_id": user, "session_id": f"{user}-chat"}
            who["turn_host_span_id"] = host
            turn = self.own("turn", start, end, parent=parent, outcome="answered", **who)
            for index in range(len(passes)):
                at, call = start + 100 * index + 1, calls[index] if calls else parent
                usage = {"model": MODEL, "input_tokens": 1000, "output_tokens": 100}
                self.own("pass", at, at + 95, parent=turn, host_span_id=call, **who, **usage)
        return self

    def crash(self, user, start):
        """A turn whose agent's span is never sent."""
        ids = {"gen_ai.conversation.id": f"{user}-chat"}
        self.model(start, start + 50, ids, parent=self.new_id(), scope=ADK)
        return self

    def embed(self, start):
        """A call beside the turns, which the nearest one is charged for."""
        usage = {"gen_ai.request.model": "text-embedding-004", "gen_ai.usage.input_tokens": 9}
        kind = {"gen_ai.operation.name": "embeddings"}
        self.span("embeddings", start, start + 2, kind | usage, parent=self.root_id)
        return self

    def sent(self):
        """A trace of the spans since the last call."""
        batch = Trace()
        batch.trace_id, batch.spans, self.spans = self.trace_id, self.spans, []
        return batch
