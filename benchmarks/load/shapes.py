"""A turn as spans: those of ADK 2.17, with or without content, or those of the connector."""

import json
from collections.abc import Iterator
from zlib import crc32

from benchmarks.load import wire
from benchmarks.load.turns import Call, Draw, Service, Turn

Ended = tuple[float, bytes]  # an encoded span, after the time at which it is exported

_KEPT_MESSAGES = 12  # of earlier turns


class AdkSpans:
    scope = ("gcp.vertex.agent", "2.17.1")

    def __init__(self, service: Service, draw: Draw, constant: Draw, *, content: bool) -> None:
        """`constant` draws the text that all of the service's turns share."""
        self._service, self._draw, self._content = service, draw, content
        about = {tool: constant.text(50) for tool in service.tools}
        definitions = [
            {"name": tool, "description": text, "parameters": None, "type": "function"}
            for tool, text in about.items()
        ]
        agent: dict[str, wire.Value] = {"gen_ai.agent.name": service.agent}
        model: dict[str, wire.Value] = {
            **agent,
            "gen_ai.operation.name": "generate_content",
            "gen_ai.request.model": service.model,
            "gen_ai.provider.name": "gcp.gemini",
            "gen_ai.response.finish_reasons": ["stop"],
            "gen_ai.response.model": service.model,
            "gen_ai.tool.definitions": json.dumps(definitions, separators=(",", ":")),
        }
        instruction = f'[{{"content":"{constant.text(600)}","type":"text"}}]'
        if content:
            model["gen_ai.system_instructions"] = instruction
        self._of_model = wire.attributes(model)
        tool = agent | {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.type": "FunctionTool"}
        self._of_tool = {
            name: wire.attributes(
                tool | {"gen_ai.tool.name": name, "gen_ai.tool.description": text}
            )
            for name, text in about.items()
        }
        self._of_agent = wire.attributes(
            agent
            | {
                "gen_ai.operation.name": "invoke_agent",
                "gen_ai.agent.description": constant.text(40),
            }
        )
        self._of_run = wire.attributes(
            {"gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": service.agent}
        )

    def __call__(self, trace_id: bytes, turn: Turn) -> Iterator[Ended]:
        draw, service = self._draw, self._service
        run_id, agent_id = draw.randbytes(8), draw.randbytes(8)
        session = wire.attributes({"gen_ai.conversation.id": turn.session.id})
        invocation = wire.attributes({"gcp.vertex.agent.invocation_id": f"e-{draw.uuid()}"})
        messages = turn.session.messages
        del messages[:-_KEPT_MESSAGES]
        messages.append(_said("user", turn.question))

        def child(name: str, times: tuple[float, float], own: bytes, failed: bool = False) -> Ended:
            span_id = draw.randbytes(8)
            return times[1], wire.span(trace_id, span_id, agent_id, name, times, own, failed=failed)

        for each in turn.passes:
            values: dict[str, wire.Value] = {
                "gcp.vertex.agent.event_id": draw.uuid(),
                "gen_ai.usage.input_tokens": each.input_tokens,
                "gen_ai.usage.output_tokens": each.output_tokens,
            }
            if each.cached_tokens:
                values["gen_ai.usage.cache_read.input_tokens"] = each.cached_tokens
            if self._content:
                values["gen_ai.input.messages"] = f"[{','.join(messages)}]"
                said = _exchange(each.call) if each.call else [_said("assistant", turn.reply)]
                values["gen_ai.output.messages"] = f"[{said[0]}]"
                messages += said
            own = self._of_model + session + invocation + wire.attributes(values)
            yield child(f"generate_content {service.model}", each.times, own)
            if call := each.call:
                yield child(f"execute_tool {call.tool}", call.times, self._tool(call), call.failed)
        start, end = turn.times
        name, times = f"invoke_agent {service.agent}", (start + 0.001, end - 0.001)
        yield times[1], wire.span(trace_id, agent_id, run_id, name, times, self._of_agent + session)
        name, own = f"invoke_workflow {service.agent}", self._of_run + session + invocation
        yield end, wire.span(trace_id, run_id, b"", name, turn.times, own)

    def _tool(self, call: Call) -> bytes:
        values: dict[str, wire.Value] = {
            "gen_ai.tool.call.id": f"adk-{self._draw.uuid()}",
            "gcp.vertex.agent.event_id": self._draw.uuid(),
        }
        if call.failed:
            values["error.type"] = "TOOL_ERROR"
        if self._content:
            values["gen_ai.tool.call.arguments"] = call.arguments
            values["gen_ai.tool.call.result"] = call.result
        return self._of_tool[call.tool] + wire.attributes(values)


class ConnectorSpans:
    """With labels, an output check and sometimes branches, so that every table has rows."""

    scope = ("turnscope", "0.1.0")

    def __init__(self, service: Service, draw: Draw) -> None:
        self._service, self._draw = service, draw

    def __call__(self, trace_id: bytes, turn: Turn) -> Iterator[Ended]:
        draw, service, user = self._draw, self._service, turn.session.user
        shared = _columns(
            turn_id=draw.randbytes(16).hex(),
            turn_agent=service.agent,
            agent=service.agent,
            session_id=turn.session.id,
            user_id=f"user-{user}",
            labels=f'{{"tenant":"tenant-{user % 40}"}}',
        )

        def span(
            role: str, ids: tuple[bytes, bytes], times: tuple[float, float], own: bytes
        ) -> Ended:
            return times[1], wire.span(trace_id, *ids, f"turnscope.{role}", times, shared + own)

        root = draw.randbytes(8)
        for index, each in enumerate(turn.passes):
            pass_id, call = draw.randbytes(8), each.call
            own = _columns(
                status="ok",
                provider="gemini",
                model=service.model,
                input_tokens=each.input_tokens,
                cached_input_tokens=each.cached_tokens,
                output_tokens=each.output_tokens,
                history_length=2 * index + 1,
                requested_tools=int(call is not None),
                model_latency_ms=(each.times[1] - each.times[0]) * 1000,
            )
            yield span("pass", (pass_id, root), (each.times[0], (call or each).times[1]), own)
            if call:
                own = _columns(
                    status="error" if call.failed else "ok",
                    tool=call.tool,
                    tool_call_id=f"adk-{draw.uuid()}",
                    args_fingerprint=_fingerprint(call.arguments, trace_id),
                    result_fingerprint=_fingerprint(call.result, trace_id),
                )
                yield span("tool", (draw.randbytes(8), pass_id), call.times, own)
        end = turn.times[1]
        verdict = "block" if draw.random() < 0.02 else "allow"
        own = _columns(status="ok", check_name="policy", stage="output", verdict=verdict, draft=1)
        yield span("check", (draw.randbytes(8), pass_id), (end - 0.002, end - 0.001), own)
        for branch in ("web", "docs", "news") if draw.random() < 0.2 else ():
            own = _columns(branch=branch, status="error" if draw.random() < 0.02 else "ok")
            yield span("branch", (draw.randbytes(8), root), turn.passes[0].times, own)
        count = len(turn.passes)
        own = _columns(outcome="answered", reported_passes=count, reported_tool_calls=count - 1)
        yield span("turn", (root, b""), turn.times, own)


def _columns(**values: wire.Value) -> bytes:
    return wire.attributes({f"turnscope.{name}": value for name, value in values.items()})


def _fingerprint(text: str, key: bytes) -> str:
    return f"{crc32(key + text.encode()):08x}{crc32(text.encode() + key):08x}"


def _said(role: str, text: str) -> str:
    return f'{{"role":"{role}","parts":[{{"content":"{text}","type":"text"}}]}}'


def _exchange(call: Call) -> list[str]:
    asked = f'{{"name":"{call.tool}","arguments":{call.arguments},"type":"tool_call"}}'
    answered = f'{{"response":{call.result},"type":"tool_call_response"}}'
    return [f'{{"role":"assistant","parts":[{asked}]}}', f'{{"role":"user","parts":[{answered}]}}']
