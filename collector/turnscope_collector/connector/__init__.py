"""Observes the turns of a Google ADK app, and gives the guards their place in them.

`connector.py` and `plugin.py` use the guards, which use the rest, so they are not imported here.
"""

from turnscope_collector.connector.current_turn import is_stopped, record_branch, record_check

__all__ = ["is_stopped", "record_branch", "record_check"]
