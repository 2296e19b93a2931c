"""Opsgenie's Alert API, which Jira has taken over: https://docs.opsgenie.com/docs/alert-api"""

from contextlib import suppress
from typing import Any
from urllib.parse import quote

from turnscope_analysis.notify.message import Message, clipped, inert
from turnscope_analysis.notify.services.api import Api, RefusedError

_MESSAGE_LIMIT, _DESCRIPTION_LIMIT = 130, 15_000
_PRIORITIES = {"critical": "P1", "warning": "P3", "info": "P5", "good": "P5"}
# What the URL may ask for at the end, with `:success=`.
_ENDINGS = {"acknowledge": "acknowledge", "note": "notes", "delete": ""}


class Opsgenie:
    is_pager = True

    def __init__(self, plugin: Any, url: str, api_url: str | None) -> None:
        from apprise.plugins.jira import JIRA_API_LOOKUP
        from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP

        mapping = {kind.value: action for kind, action in plugin.mapping.items()}
        opens = plugin.action == "map" and mapping["warning"] == mapping["failure"] == "new"
        if not (opens or plugin.action == "new"):
            raise ValueError(
                "has an action that opens no alert. Remove `action`, `:warning` and `:failure` "
                "from it, and let the route's `severity` choose what is sent"
            )
        self._plugin, self._ending = plugin, _ENDINGS.get(mapping["success"], "close")
        self._given = type(plugin).parse_url(url) or {}
        self._sender = {"source": "turnscope", "user": plugin.user}
        hosts = JIRA_API_LOOKUP if plugin.secure_protocol == "jira" else OPSGENIE_API_LOOKUP
        self._api = Api(plugin, hosts[plugin.region_name], api_url, f"GenieKey {plugin.apikey}")

    def send(self, message: Message) -> None:
        if not (alias := message.key_on(self._plugin.alias)):
            return
        if message.action == "acknowledge":
            self._act(alias, "acknowledge", message)
        elif message.action == "close":
            self._act(alias, self._ending, message)
        else:
            # With the alias of an open alert this only adds to that. Someone may have closed it.
            self._create(alias, message)
            if message.action == "reopen":
                self._page_again(alias, message)
            if message.action != "open":
                with suppress(RefusedError):  # it has been told, and the key may only allow that
                    priority = {"priority": self._priority(message)}
                    self._api.call(priority, _path(alias, "priority"), "PUT")

    def _create(self, alias: str, message: Message) -> None:
        plugin = self._plugin
        alert = {
            "alias": alias,
            "message": clipped(inert(message.title), _MESSAGE_LIMIT),
            "description": clipped(message.body, _DESCRIPTION_LIMIT),
            "note": _note(message),  # an open alert keeps its first message and description
            "priority": self._priority(message),
            "details": {"type": message.apprise_type, **message.details, **plugin.details},
            "responders": plugin.targets,
            "tags": self._given.get("tags"),
            "entity": plugin.entity,
        }
        self._api.call(alert | self._sender)

    def _page_again(self, alias: str, message: Message) -> None:
        try:
            self._api.call(self._sender, _path(alias, "unacknowledge"))
        except RefusedError:
            self._act(alias, "close", message)
            self._create(alias, message)

    def _act(self, alias: str, action: str, message: Message) -> None:
        if action:
            self._api.call(self._sender | {"note": _note(message)}, _path(alias, action))
        else:
            self._api.call({}, _path(alias), "DELETE")

    def _priority(self, message: Message) -> str:
        is_given = self._given.get("priority")
        return f"P{self._plugin.priority}" if is_given else _PRIORITIES[message.tone]


def _path(alias: str, *action: str) -> str:
    return "/".join(["", quote(alias, safe=""), *action]) + "?identifierType=alias"


def _note(message: Message) -> str:
    return clipped(f"{inert(message.title)}\n{message.body}", _DESCRIPTION_LIMIT)
