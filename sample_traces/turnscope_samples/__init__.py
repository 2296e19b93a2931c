"""OTLP traces recorded from the example apps."""
