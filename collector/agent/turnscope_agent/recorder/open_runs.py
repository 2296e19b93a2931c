"""The runs of this process that have not ended, and how a callback finds its own."""

import atexit
import os
from collections.abc import Callable

from google.adk.agents.invocation_context import InvocationContext
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.workflow import BaseNode

from turnscope_agent.adk import run_token
from turnscope_agent.faults import contained, report_fault
from turnscope_agent.recorder.interceptor import Interceptor
from turnscope_agent.recorder.recorder import Recorder
from turnscope_agent.recorder.runs import Run
from turnscope_agent.recorder.tool_calls import running_call
from turnscope_agent.recorder.turn import Turn

# Not by invocation id: callers may choose it, and two resumes of one pause may run at once.
_runs: dict[int, Run] = {}
_outermost: dict[Turn, Run] = {}


def begin(
    plugin: BasePlugin,
    recorder: Recorder,
    app_name: str,
    root: BaseNode | None,
    context: InvocationContext,
    new_interceptor: Callable[[Run], Interceptor],
) -> Run:
    """Begin a run. One inside a tool, as an AgentTool's is, belongs to that tool's turn."""
    call = running_call.get()
    caller = call if call and call.status is None and call.turn.recorder is recorder else None
    run = Run(
        plugin,
        context,
        turn=caller.turn if caller else Turn(recorder, app_name),
        caller=caller,
        root=context.agent or (None if caller else root),
        new_interceptor=new_interceptor,
        on_end=_remove,
    )
    _runs[id(run.token)] = run
    if not caller:
        _outermost[run.turn] = run
    return run


def _remove(run: Run) -> None:
    _runs.pop(id(run.token), None)
    if not run.caller:
        _outermost.pop(run.turn, None)


def outermost(turn: Turn) -> Run | None:
    """The turn's own run, once that has begun."""
    return _outermost.get(turn)


def is_any_tool_running() -> bool:
    return any(turn.open_calls for turn in list(_outermost))


@contained
def begun_with(context: InvocationContext) -> Run | None:
    return _runs.get(id(run_token(context)))


def find_run(context: InvocationContext) -> Run | None:
    """Return the open run that a context belongs to."""
    if not _runs:
        return None
    try:
        if run := _runs.get(id(run_token(context))):
            return run
        # A custom agent may build its sub-agent's context by hand.
        return next((run for run in list(_runs.values()) if run.session is context.session), None)
    except Exception as error:
        report_fault(error)
        return None


def abandon_runs(recorder: Recorder) -> None:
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
