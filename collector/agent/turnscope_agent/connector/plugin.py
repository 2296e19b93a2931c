"""The ADK plugin. It hands each callback to the run that it belongs to, then to its guard."""

import asyncio
from typing import Any

from google.adk.agents import BaseAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.agents.invocation_context import InvocationContext
from google.adk.apps import App
from google.adk.events import Event
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext
from google.genai.types import Content

from turnscope_agent.adk import invocation_of, runs_in_own_task
from turnscope_agent.connector.core import Core
from turnscope_agent.faults import contained, warn_once
from turnscope_agent.guards.coverage import require_coverage, require_no_checks
from turnscope_agent.guards.enforcer import RunGuard
from turnscope_agent.guards.policy import Policy
from turnscope_agent.recorder.open_runs import begun_with, find_run
from turnscope_agent.recorder.options import Options
from turnscope_agent.recorder.runs import Run


class ConnectorPlugin(BasePlugin):
    def __init__(self, core: Core, app: App | None = None, name: str = "turnscope") -> None:
        super().__init__(name)
        self._core, self._root = core, app.root_agent if app else None
        # ADK's servers run an app under the name of its folder, or of its Agent Engine.
        self._app_name = app.name if app else None

    async def on_user_message_callback(
        self, *, invocation_context: InvocationContext, user_message: Content
    ) -> Content | None:
        if run := self._enter(invocation_context):
            run.receive(invocation_context, user_message)
            if run.guard:
                try:
                    return await run.guard.on_message(invocation_context, user_message)
                except asyncio.CancelledError:  # too early for ADK to tell of it
                    await self._end(run, is_interrupted=True)
                    raise
        return None

    async def before_run_callback(self, *, invocation_context: InvocationContext) -> Content | None:
        if run := self._enter(invocation_context):
            run.start(invocation_context)
            if run.guard:
                return await run.guard.before_run(invocation_context)
        return None

    async def before_agent_callback(
        self, *, agent: BaseAgent, callback_context: CallbackContext
    ) -> Content | None:
        if run := self._find(context := invocation_of(callback_context)):
            run.agent_began(context)
            if run.guard:
                return await run.guard.before_agent(agent, callback_context)
        return None

    async def after_agent_callback(
        self, *, agent: BaseAgent, callback_context: CallbackContext
    ) -> None:
        if run := self._find(context := invocation_of(callback_context)):
            run.calls.agent_ended(context)
            # Older versions say nothing more when such a root is cancelled.
            if run.is_top(context) and not runs_in_own_task(context) and run.interruption():
                await self._end(run, is_interrupted=True)
            elif run.guard:
                await run.guard.after_agent(agent, context)

    async def on_agent_error_callback(
        self, *, agent: BaseAgent, callback_context: CallbackContext, error: Exception
    ) -> None:
        if run := self._find(context := invocation_of(callback_context)):
            run.calls.agent_ended(context)

    async def before_model_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest
    ) -> LlmResponse | None:
        if run := self._find(context := invocation_of(callback_context)):
            run.ending.model_asked(context.branch, callback_context.agent_name)
            begun = run.calls.before_model(context, llm_request)
            if run.guard:
                return run.guard.before_model(begun, callback_context, llm_request)
        else:
            require_no_checks(self._core.policy)
        return None

    async def after_model_callback(
        self, *, callback_context: CallbackContext, llm_response: LlmResponse
    ) -> None:
        if run := self._find(context := invocation_of(callback_context)):
            run.calls.after_model(context, llm_response)
            if run.guard:
                run.guard.after_model(context)

    async def on_model_error_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest, error: Exception
    ) -> None:
        # Newer versions pass a CancelledError too.
        context = invocation_of(callback_context)
        if isinstance(error, Exception) and (run := self._find(context)):
            run.calls.after_model(context, error)

    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext
    ) -> dict[str, Any] | None:
        if run := self._find(invocation_of(tool_context)):
            call = run.calls.before_tool(tool, tool_args, tool_context)
            if run.guard and call:
                return run.guard.before_tool(call)
        return None

    async def after_tool_callback(
        self,
        *,
        tool: BaseTool,
        tool_args: dict[str, Any],
        tool_context: ToolContext,
        result: dict[str, Any],
    ) -> None:
        if run := self._find(invocation_of(tool_context)):
            run.calls.after_tool(tool_context, result)

    async def on_tool_error_callback(
        self,
        *,
        tool: BaseTool,
        tool_args: dict[str, Any],
        tool_context: ToolContext,
        error: Exception,
    ) -> None:
        if run := self._find(invocation_of(tool_context)):
            run.calls.on_tool_error(tool_context, error)

    async def on_event_callback(
        self, *, invocation_context: InvocationContext, event: Event
    ) -> None:
        if not (run := self._find(invocation_context)):
            return
        if event.error_code == "INVOCATION_ABORTED":
            # After a cancellation newer versions send this, and no `after_run`.
            if run.interruption():
                await self._end(run, is_interrupted=True)
            return
        if run.guard:
            await run.guard.on_event(invocation_context, event)
        run.read(event)
        exporter = self._core.recorder.exporter
        if exporter and exporter.flushes_each_turn and run.is_answer(event):
            # A caller that stops reading here replies, and loses its CPU, before `after_run`.
            run.conclude_early(event)
            await exporter.turn_ended()

    async def after_run_callback(self, *, invocation_context: InvocationContext) -> None:
        if (run := self._find(invocation_context)) and run.began_with(invocation_context):
            interruption = run.interruption()
            await self._end(
                run,
                is_interrupted=interruption is not None or invocation_context.is_aborted,
                is_late=isinstance(interruption, GeneratorExit),
            )

    async def on_run_error_callback(
        self, *, invocation_context: InvocationContext, error: Exception
    ) -> None:
        if (run := self._find(invocation_context)) and run.began_with(invocation_context):
            await self._end(run, error=error)

    async def close(self) -> None:
        """Only a flush: other runners may share this plugin, and their turns go on."""
        if exporter := self._core.recorder.exporter:
            # ADK raises when a plugin takes five seconds to close.
            await exporter.flush(min(exporter.config.flush_timeout, 4.0))

    def _find(self, context: InvocationContext) -> Run | None:
        run = find_run(context)
        return run if run and run.plugin is self else None

    def _enter(self, context: InvocationContext) -> Run | None:
        """The run of this context, begun if this is its first callback."""
        policy = self._core.policy
        if not (policy or self._core.recorder.exporter):
            return None
        run = begun_with(context)
        if run and run.plugin is self:
            return run
        if policy:
            require_coverage(self, context, policy)
        if run:
            return None  # by another copy of the plugin, and nothing may count twice
        run = self._begin(context)
        if run is None:
            require_no_checks(policy)
        elif policy:
            run.guard = RunGuard(run, policy)
        return run

    @contained
    def _begin(self, context: InvocationContext) -> Run | None:
        if context.live_request_queue is not None:
            warn_once("turnscope does not observe or guard live runs. They pass through as usual.")
            return None
        first = context.plugin_manager.plugins[0]
        if first is not self:
            warn_once(
                f"turnscope's plugin comes after `{first.name}`. A plugin that returns a value "
                "hides that callback from later ones, so calls may be missed. Put turnscope "
                "first, as `GuardedConnector().attach(app)` does."
            )
        app_name = self._app_name or context.app_name
        return Run(self, self._core.recorder, app_name, self._root, context)

    async def _end(self, run: Run, **how: Any) -> None:
        report = run.end(**how)
        if not run.caller:
            await run.turn.recorder.deliver(report)


class ObserverPlugin(ConnectorPlugin):
    """For `--extra_plugins`: a connector with no arguments, which the environment sets up."""

    def __init__(self, name: str = "turnscope") -> None:
        super().__init__(Core(Options(), Policy()), name=name)


class EventTimerPlugin(BasePlugin):
    """Goes last, to show how long the plugins before it spend on an event."""

    def __init__(self) -> None:
        super().__init__("turnscope_event_timer")

    async def on_event_callback(
        self, *, invocation_context: InvocationContext, event: Event
    ) -> None:
        if run := find_run(invocation_context):
            run.calls.event_handled()
