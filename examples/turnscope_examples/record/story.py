"""Two weeks in the life of three services. Hours count from the end, so they are negative.

Both faults begin between 24 and 48 hours before the end and last until then. So once the samples
are moved up to now, "yesterday" has them at any hour and in any time zone.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random

from google.adk.apps import App

from turnscope import GuardedConnector
from turnscope_examples.apps.expenses import agent as expenses
from turnscope_examples.apps.parcel_support import agent as parcel_support
from turnscope_examples.apps.research import agent as research
from turnscope_examples.record import users
from turnscope_examples.visits import Visit

ENVIRONMENT = "demo"
FIRST_HOUR = -14 * 24


@dataclass(frozen=True)
class Release:
    name: str
    since: float
    build_app: Callable[..., App]
    build_connector: Callable[..., GuardedConnector]


@dataclass(frozen=True)
class Audience:
    visit: Callable[[Random, float], Visit]
    visits_per_day: float
    since: int = FIRST_HOUR


@dataclass(frozen=True)
class Service:
    name: str
    releases: Sequence[Release]
    audiences: Sequence[Audience]


_parcel_connector = partial(parcel_support.build_connector, offline=True)
_untrimmed_app = partial(parcel_support.build_app, trims_history=False)
_observing_connector = partial(expenses.build_connector, on_loop="observe")

SERVICES = (
    Service(
        "parcel_support",
        [
            Release("2.3.1", FIRST_HOUR, parcel_support.build_app, _parcel_connector),
            Release("2.4.0", -220.4, parcel_support.build_app, _parcel_connector),
            Release("2.5.0", -46.6, _untrimmed_app, _parcel_connector),
        ],
        [Audience(users.customer, 31)],
    ),
    Service(
        "expenses",
        [
            Release("1.8.2", FIRST_HOUR, expenses.build_app, _observing_connector),
            Release("1.9.0", -149.7, expenses.build_app, _observing_connector),
            # On-call turns the loop guard on. Until then only the budget ends the loops.
            Release("1.9.1", -3.2, expenses.build_app, expenses.build_connector),
        ],
        [Audience(users.employee, 38), Audience(users.oslo_employee, 26, users.OSLO_OFFICE_OPENS)],
    ),
    Service(
        "research",
        [Release("0.7.0", FIRST_HOUR, research.build_app, research.build_connector)],
        [Audience(users.analyst, 20)],
    ),
)
