from functools import partial

import pytest

from tests.support.adk import no_hidden_faults  # noqa: F401 (an automatic fixture)
from tests.support.adk_tracing import switch_on


@pytest.fixture
def host(monkeypatch):
    return partial(switch_on, monkeypatch)
