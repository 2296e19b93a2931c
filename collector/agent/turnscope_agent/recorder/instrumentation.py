"""Keeps the models and clients of the process wrapped, as the app loads or replaces them."""

import sys
import time

from turnscope_agent.recorder.google_client import meter_google_client
from turnscope_agent.recorder.provider_clients import watch_provider_clients
from turnscope_agent.recorder.wrappers import wrap_every_model_class, wrap_google_client

_RECHECK_SECONDS = 1.0


class Instrumentation:
    def __init__(self) -> None:
        self._modules, self._due_at = 0, 0.0

    def apply(self) -> None:
        wrap_every_model_class()
        wrap_google_client()
        meter_google_client()
        watch_provider_clients()

    def renew(self) -> None:
        """Apply it again after an import, and else only now and then, which a busy app needs."""
        if len(sys.modules) != self._modules or time.monotonic() >= self._due_at:
            self.apply()
            self._modules, self._due_at = len(sys.modules), time.monotonic() + _RECHECK_SECONDS
