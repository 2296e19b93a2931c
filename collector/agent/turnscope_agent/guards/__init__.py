"""Opt-in guards: budgets, the loop rule, tool timeouts, and checks on messages and replies."""
