"""A sink for the `on_turn` of the guardrail library chatomon."""

from turnscope_collector.chatomon.sink import ChatomonSink

__all__ = ["ChatomonSink"]
