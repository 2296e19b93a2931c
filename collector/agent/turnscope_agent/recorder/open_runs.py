"""The runs of this process that have not ended, and how a callback finds its own."""

import atexit
import os
from typing import TYPE_CHECKING

from google.adk.agents.invocation_context import InvocationContext

from turnscope_agent.adk import run_token
from turnscope_agent.faults import contained, report_fault

if TYPE_CHECKING:
    from turnscope_agent.recorder.recorder import Recorder
    from turnscope_agent.recorder.runs import Run

# Not by invocation id: callers may choose it, and two resumes of one pause may run at once.
_runs: dict[int, "Run"] = {}


def add(run: "Run") -> None:
    _runs[id(run.token)] = run


def remove(run: "Run") -> None:
    _runs.pop(id(run.token), None)


@contained
def begun_with(context: InvocationContext) -> "Run | None":
    return _runs.get(id(run_token(context)))


def find_run(context: InvocationContext) -> "Run | None":
    """Every callback begins here."""
    try:
        if run := _runs.get(id(run_token(context))):
            return run
        # A custom agent may build its sub-agent's context by hand.
        return next((run for run in list(_runs.values()) if run.session is context.session), None)
    except Exception as error:
        report_fault(error)
        return None


def abandon_runs(recorder: "Recorder") -> None:
    for run in reversed(list(_runs.values())):  # inner runs first
        if run.turn.recorder is recorder:
            run.abandon()


def _close_at_exit() -> None:
    for recorder in {run.turn.recorder for run in list(_runs.values())}:
        abandon_runs(recorder)
        recorder.shutdown()


def _forget_parent() -> None:
    """A forked child must not report the turns that were open in its parent."""
    for run in list(_runs.values()):
        run.forget()


atexit.register(_close_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)
