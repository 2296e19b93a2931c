"""What a connector and its plugins share, and what becomes of it in a copy or a pickle."""

from typing import Self

from turnscope_agent.adk import warn_if_untested
from turnscope_agent.guards.policy import Policy
from turnscope_agent.recorder.options import Options
from turnscope_agent.recorder.recorder import Recorder


class Core:
    def __init__(self, options: Options, policy: Policy) -> None:
        warn_if_untested()
        self._given = options, policy
        policy = policy.with_environment()
        self.policy = policy if policy.guards_anything else None
        self.recorder = Recorder(options, needs_prices=policy.budget.max_cost_usd is not None)

    def __deepcopy__(self, memo: object) -> Self:
        """A copied app reports to the same `on_turn`, and the same `close()` flushes it."""
        return self

    def __getstate__(self) -> tuple[Options, Policy]:
        return self._given

    def __setstate__(self, given: tuple[Options, Policy]) -> None:
        """The environment that counts is that of the process where the pickle lands."""
        Core.__init__(self, *given)
