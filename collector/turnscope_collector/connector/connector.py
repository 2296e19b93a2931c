"""The one object that a user sets up."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

from google.adk.apps import App
from opentelemetry.sdk.trace.id_generator import IdGenerator

from turnscope_collector.connector.adk import warn_if_untested
from turnscope_collector.connector.calls import overrides
from turnscope_collector.connector.open_runs import abandon_runs
from turnscope_collector.connector.options import Labels, Options
from turnscope_collector.connector.plugin import EventTimerPlugin, ObserverPlugin
from turnscope_collector.connector.recorder import Recorder
from turnscope_collector.connector.report import TurnReport
from turnscope_collector.errors import TurnscopeError
from turnscope_collector.export import ExportConfig, ExportCounters
from turnscope_collector.export.config import Credential
from turnscope_collector.guards.budget import Budget
from turnscope_collector.guards.checks import Check, CheckFunction
from turnscope_collector.guards.coverage import cover
from turnscope_collector.guards.policy import REFUSAL_REPLY, STOP_REPLY, OnLoop, Policy


class GuardedConnector:
    """Records each turn of an ADK app, and applies the guards that it is given.

    With no arguments it only observes, and records no message, argument or result.
    """

    def __init__(
        self,
        store: str | os.PathLike[str] | None = None,
        *,
        endpoint: str | None = None,
        headers: Mapping[str, str] | None = None,
        credential: Credential | None = None,
        export: ExportConfig | None = None,
        service: str | None = None,
        release: str | None = None,
        environment: str | None = None,
        labels: Labels | None = None,
        label_keys: Iterable[str] = (),
        hash_user_ids: bool | str = False,
        capture_content: bool = False,
        redact: Callable[[str], str] | None = None,
        on_turn: Callable[[TurnReport], object] | None = None,
        id_generator: IdGenerator | None = None,
        budget: Budget | None = None,
        on_loop: OnLoop = "observe",
        polling_tools: Iterable[str] = (),
        tool_timeout: float | Mapping[str, float] | None = None,
        stop_reply: str = STOP_REPLY,
        input_checks: Iterable[Check | CheckFunction] = (),
        output_checks: Iterable[Check | CheckFunction] = (),
        max_regenerations: int = 2,
        refusal_reply: str = REFUSAL_REPLY,
    ) -> None:
        given = {"store": store, "endpoint": endpoint, "headers": headers, "credential": credential}
        destination: dict[str, Any] = {key: value for key, value in given.items() if value}
        self._options = Options(
            export=replace(export or ExportConfig(), **destination),
            service=service,
            release=release,
            environment=environment,
            labels=labels,
            label_keys=_names(label_keys),
            hash_user_ids=hash_user_ids,
            capture_content=capture_content,
            redact=redact,
            polling_tools=_names(polling_tools),
            on_turn=on_turn,
            id_generator=id_generator,
        )
        self._policy = Policy(
            budget=Budget() if budget is None else budget,
            on_loop=on_loop,
            tool_timeout=tool_timeout,
            stop_reply=stop_reply,
            input_checks=Check.all_of(input_checks),
            output_checks=Check.all_of(output_checks),
            max_regenerations=max_regenerations,
            refusal_reply=refusal_reply,
        )
        self._read_environment()

    def attach(self, app: App) -> App:
        """Make this connector the app's first plugin. Returns the same app."""
        if not isinstance(app, App):
            raise TurnscopeError(
                f"attach() takes an App, not a {type(app).__name__}. "
                'Wrap your agent: connector.attach(App(name="…", root_agent=agent)).'
            )
        for plugin in app.plugins:
            if isinstance(plugin, ObserverPlugin):
                if plugin.connector is self:
                    return app
                raise TurnscopeError(
                    f"The app {app.name} already has a connector. Give all the settings to one, "
                    "or build a new App for this one."
                )
        if self.policy and app.root_agent:
            cover(app.root_agent, self.policy)
        has_event_hooks = any(overrides(plugin, "on_event_callback") for plugin in app.plugins)
        timer = [EventTimerPlugin()] if has_event_hooks else []
        app.plugins = [ObserverPlugin(connector=self, root=app.root_agent), *app.plugins, *timer]
        return app

    @property
    def plugin(self) -> ObserverPlugin:
        """For `plugins=[…]`, where there is no App to attach to. Put it first."""
        return ObserverPlugin(connector=self)

    @property
    def counters(self) -> ExportCounters | None:
        """Spans exported, queued, spilled and dropped. None while recording is switched off."""
        return self.recorder.exporter.counters if self.recorder.exporter else None

    def flush(self, timeout: float = 30.0) -> bool:
        """Send what is queued. False if some of it had not left after `timeout` seconds."""
        exporter = self.recorder.exporter
        return exporter.force_flush(int(timeout * 1000)) if exporter else True

    def close(self) -> None:
        """End the turns that are still open, and flush. Runs at exit too, and may be repeated."""
        abandon_runs(self.recorder)
        self.recorder.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __deepcopy__(self, memo: object) -> Self:
        """A copied app reports to the same `on_turn`, and the same `close()` flushes it."""
        return self

    def __getstate__(self) -> tuple[Options, Policy]:
        return self._options, self._policy

    def __setstate__(self, state: tuple[Options, Policy]) -> None:
        self._options, self._policy = state
        self._read_environment()

    def _read_environment(self) -> None:
        """In the process that runs the agent, which after pickling is another."""
        warn_if_untested()
        policy = self._policy.with_environment()
        self.policy = policy if policy.guards_anything else None
        self.recorder = Recorder(self._options, needs_prices=policy.budget.max_cost_usd is not None)


def _names(given: Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)
