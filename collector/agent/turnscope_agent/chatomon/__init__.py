"""A sink for the `on_turn` of the guardrail library chatomon."""

from turnscope_agent.chatomon.sink import ChatomonSink

__all__ = ["ChatomonSink"]
