"""Chats, mail, webhooks and the pagers that we have no client for."""

import logging
from typing import Any

from turnscope_analysis.notify.message import DeliveryError, Message, inert

_TIMEOUT_SECONDS = 30
# The URL options by which a pager takes an alert's key.
_KEY_OPTIONS = ("dedup", "entity_id")


class ThroughApprise:
    """For one message."""

    def __init__(self, client: Any, url: str) -> None:
        self._client, self._plugin, self._url = client, client[0], url
        options = self._plugin.template_args
        self._actions = options.get("action", {}).get("values", ())
        key_option = next((name for name in _KEY_OPTIONS if name in options), "")
        self._key_attribute = options.get(key_option, {}).get("alias_of", key_option)
        self.is_pager = bool(key_option) and "map" in self._actions

    def send(self, message: Message) -> None:
        from apprise import OverflowMode

        if self.is_pager and not self._aim_at_alert(message):
            return
        if type(self._plugin).__name__ == "NotifyJSON":
            _add_fields(self._plugin.payload_extras, message)
        if "overflow=" not in self._url:
            # Apprise would send more than the service takes, which it would refuse at every look.
            mode = OverflowMode.TRUNCATE if self.is_pager else OverflowMode.SPLIT
            self._plugin.overflow_mode = mode
        self._plugin.optional = False  # or a failure would be reported as a success
        kind = message.apprise_type
        if self.is_pager and (kind == "success") != (message.action == "close"):
            kind = "success" if message.action == "close" else "info"  # its action follows this
        requests = _count_requests(self._plugin)
        result = self._client.notify(
            message.body,
            inert(message.title),
            kind,
            body_format="text",
            timeout=_TIMEOUT_SECONDS,
            log_level=logging.WARNING,
        )
        said = next((entry.message for entry in result.logs()), None)
        # A plugin that finds nobody to tell may only warn of that, and report a success.
        if not result or (said and not requests):
            raise DeliveryError(said or "It gave no answer in time.")

    def _aim_at_alert(self, message: Message) -> bool:
        """False if this pager has nothing to do for the message."""
        given = (type(self._plugin).parse_url(self._url) or {}).get(self._key_attribute)
        key = message.key_on((given or "").strip("/"))
        action = "acknowledge" if message.action == "acknowledge" else "map"
        setattr(self._plugin, self._key_attribute, key)
        self._plugin.action = action
        return key is not None and action in self._actions


def _add_fields(extras: dict[str, Any], message: Message) -> None:
    # A URL that removes keys is fitted to an endpoint that refuses those it does not know.
    if all(extras.values()):
        fields = {"event": message.event, "alert_key": message.key, **message.fields}
        extras.update(fields | extras)


def _count_requests(plugin: Any) -> list[None]:
    """A plugin calls `throttle` before each request that carries the message."""
    requests: list[None] = []
    throttle = plugin.throttle

    def counting(*arguments: Any, **options: Any) -> None:
        requests.append(None)
        throttle(*arguments, **options)

    plugin.throttle = counting
    return requests
