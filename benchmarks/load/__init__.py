"""Seeded synthetic traffic, in the span shapes that ADK 2.17 and the connector export."""
