"""The `[notify]` section of `turnscope.toml`: who hears of what."""

import hashlib
import os
from fnmatch import fnmatchcase
from typing import Annotated, Literal

import msgspec

from turnscope_analysis.incidents import SEVERITIES
from turnscope_analysis.notify.message import DeliveryError, Message
from turnscope_analysis.notify.services import Service, service_of
from turnscope_analysis.sql import Row
from turnscope_core.errors import TurnscopeError
from turnscope_core.settings import Section, Settings
from turnscope_core.text import printable

URL_VARIABLE = "TURNSCOPE_NOTIFY_URL"

Topic = Literal["incidents", "report"]


class Route(Section, frozen=True):
    url: str | None = None
    url_env: str | None = None  # the variable that holds the URL, which is a secret
    send: tuple[Topic, ...] = ("incidents", "report")
    severity: Literal["info", "warning", "critical"] = "warning"  # the least that is announced
    services: tuple[str, ...] = ()  # these take * and ?
    environments: tuple[str, ...] = ()
    api_url: str | None = None  # in place of a pager's own host, as for a relay

    def __post_init__(self) -> None:
        if (self.url is None) == (self.url_env is None):
            raise ValueError("A route needs either `url` or `url_env`")
        if self.api_url is not None and not self.api_url.startswith(("http://", "https://")):
            raise ValueError("`api_url` must start with http:// or https://")

    @property
    def address(self) -> str:
        return (self.url or os.environ.get(self.url_env or "", "")).strip()

    @property
    def name(self) -> str:
        """A name that is safe to log, because it holds no token."""
        if self.url_env:
            return f"${self.url_env}"
        scheme, is_url, _ = self.address.partition("://")
        name = f"the {scheme}:// route" if is_url else "a route"
        return f"{name} for {self.scope}" if self.scope else name

    @property
    def scope(self) -> str:
        """What it covers, such as `service shop or desk`. Empty when it covers everything."""
        lists = {"service": self.services, "environment": self.environments}
        return ", ".join(f"{what} {' or '.join(names)}" for what, names in lists.items() if names)

    @property
    def key(self) -> str:
        """The name of its folder in the ledger. With `url_env`, a new token keeps the name."""
        return hashlib.sha256((self.url_env or self.address).encode()).hexdigest()[:16]

    @property
    def covers_all(self) -> bool:
        return not (self.services or self.environments)

    def covers(self, row: Row) -> bool:
        return all(
            not patterns or any(fnmatchcase(row[column] or "", each) for each in patterns)
            for column, patterns in (("service", self.services), ("environment", self.environments))
        )

    def wants(self, incident: Row) -> bool:
        is_grave = SEVERITIES.index(incident["severity"]) >= SEVERITIES.index(self.severity)
        return is_grave and self.covers(incident)

    def service(self) -> Service:
        try:
            return service_of(self.address, self.api_url)
        except ValueError as error:
            raise TurnscopeError(f"The URL of {self.name} {error}.") from None

    def deliver(self, message: Message) -> None:
        try:
            self.service().send(message)
        except DeliveryError as error:
            said = printable(str(error)[:300])
            raise DeliveryError(
                f"Could not notify {self.name}. {said} Check its URL and the network."
            ) from None


class NotifySettings(Section, frozen=True):
    interval_seconds: Annotated[float, msgspec.Meta(ge=1, le=86_400)] = 60  # between looks
    min_doubled_usd: Annotated[float, msgspec.Meta(ge=0)] = 1  # below it, doubling is no news
    routes: tuple[Route, ...] = ()


def load_routes(settings: Settings, topic: Topic) -> list[Route]:
    """Load and check the routes now, so that a mistake shows before the first incident."""
    routes = list(settings.section("notify", NotifySettings).routes)
    if os.environ.get(URL_VARIABLE, "").strip() and all(r.url_env != URL_VARIABLE for r in routes):
        routes.append(Route(url_env=URL_VARIABLE))
    routes = [route for route in routes if topic in route.send]
    for route in routes:
        if route.url_env and not route.address:
            raise TurnscopeError(f"{route.name} is not set. Set it to that route's Apprise URL.")
        route.service()
    return routes
