"""Refuses set-ups in which a guard would be passed over without a word."""

from collections.abc import Iterator
from typing import Any, NoReturn, Protocol, runtime_checkable

from google.adk.agents import BaseAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.agents.invocation_context import InvocationContext
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.tools.agent_tool import AgentTool
from google.adk.workflow import BaseNode

from turnscope_agent.adk import invocation_of, nodes_under, tools_of
from turnscope_agent.faults import warn_once
from turnscope_agent.guards.policy import Policy
from turnscope_agent.recorder.open_runs import find_run
from turnscope_agent.recorder.runs import Run
from turnscope_core.errors import TurnscopeError


def cover(root: BaseNode, policy: Policy) -> None:
    """Check an app's agents, and make each refuse to run without the app's checks."""
    nodes = list(_nodes(root, set()))
    for node in nodes:
        for tool in tools_of(node):
            require_guarded_tool(tool, policy)
    names = {node.name for node in nodes}
    for check in (*policy.input_checks, *policy.output_checks):
        if unknown := sorted(set(check.agents) - names):
            raise TurnscopeError(
                f"The check {check.name} is for the agent {unknown[0]}, which this app does not "
                f"have. Use one of: {', '.join(sorted(names))}."
            )
    for node in nodes if policy.has_checks else ():
        if isinstance(node, BaseAgent):
            callbacks: list[Any] = node.canonical_before_agent_callbacks
            if require_checks not in callbacks:
                node.before_agent_callback = [require_checks, *callbacks]


def require_checks(callback_context: CallbackContext) -> None:
    run = find_run(invocation_of(callback_context))
    if not (run and (policy := policy_of(run)) and policy.has_checks):
        raise TurnscopeError(
            f"The agent {callback_context.agent_name} has turnscope's checks, but is being run "
            "outside its app, where they cannot apply. Pass the attached app: Runner(app=app, …)."
        )


@runtime_checkable
class _Enforcer(Protocol):
    """An interceptor that applies a policy."""

    policy: Policy


def policy_of(run: Run) -> Policy | None:
    return run.interceptor.policy if isinstance(run.interceptor, _Enforcer) else None


def refuse_unguarded(policy: Policy) -> NoReturn:
    """Refuse a run that the connector is not following, since no guard could apply."""
    raise TurnscopeError(
        f"turnscope's {' and '.join(policy.guard_settings)} cannot apply to this turn, so it may "
        "not go on. If the connector was closed while it ran, close it later. If the app has two "
        "connectors, give all the settings to the first. Otherwise see the `turnscope` log."
    )


def require_guarded_tool(tool: object, policy: Policy) -> None:
    if isinstance(tool, AgentTool) and not tool.include_plugins:
        fault = (
            f"The AgentTool {tool.name} has include_plugins=False, so no guard sees what its agent "
            "does. Remove that argument."
        )
        if policy.has_checks:
            raise TurnscopeError(fault)
        warn_once(fault)  # a budget can come from the environment, and must not stop the app


def require_coverage(plugin: BasePlugin, context: InvocationContext, policy: Policy) -> None:
    """Refuse to begin a run that the checks could not read."""
    if not policy.has_checks:
        return
    if context.live_request_queue is not None:
        raise TurnscopeError(
            "Checks cannot read a live run, whose audio goes straight to the model. Use "
            "run_async(), or serve live runs from an app of their own that has no checks."
        )
    if policy.output_checks and context.run_config and context.run_config.support_cfc:
        raise TurnscopeError(
            "Output checks cannot hold back a reply under support_cfc, which uses the live API. "
            "Turn it off in the RunConfig."
        )
    if (first := context.plugin_manager.plugins[0]) is not plugin:
        raise TurnscopeError(
            f"The plugin {first.name} comes before turnscope, so it would see blocked messages "
            "and could hide them from the checks. Call attach() after adding other plugins."
        )


def _nodes(node: BaseNode, seen: set[int]) -> Iterator[BaseNode]:
    if id(node) not in seen:
        seen.add(id(node))
        yield node
        for child in nodes_under(node):
            yield from _nodes(child, seen)
