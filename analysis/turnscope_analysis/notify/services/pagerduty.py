"""PagerDuty's Events API v2: https://developer.pagerduty.com/docs/events-api-v2/trigger-events/"""

from typing import Any

from turnscope_analysis.notify.message import Message, clipped, inert
from turnscope_analysis.notify.services.api import Api

_SUMMARY_LIMIT = 1024
_MESSAGE_LIMIT = 15_000  # an event may have 512 KB


class PagerDuty:
    is_pager = True

    def __init__(self, plugin: Any, url: str, api_url: str | None) -> None:
        from apprise.plugins.pagerduty import PAGERDUTY_API_LOOKUP

        if plugin.action == "resolve":
            raise ValueError("has action=resolve, so it could never open an alert. Remove that")
        self._plugin = plugin
        endpoint = PAGERDUTY_API_LOOKUP[plugin.region_name]
        self._api = Api(plugin, endpoint, api_url, f"Token token={plugin.apikey}")

    def send(self, message: Message) -> None:
        if not (key := message.key_on(self._plugin.dedup)):
            return
        alert = {"routing_key": self._plugin.integration_key, "dedup_key": key}
        # A trigger notifies nobody while the alert is acknowledged, and no event takes that back.
        if message.action in ("close", "reopen"):
            self._api.call(alert | {"event_action": "resolve"})
        if message.action == "acknowledge":
            self._api.call(alert | {"event_action": "acknowledge"})
        elif message.action != "close":
            self._api.call(alert | self._trigger(message))

    def _trigger(self, message: Message) -> dict[str, Any]:
        from apprise import NotifyType

        plugin, kind = self._plugin, NotifyType(message.apprise_type)
        summary = ". ".join(map(inert, [message.title, *message.lines[:1]]))
        details = {"message": clipped(message.body, _MESSAGE_LIMIT), **message.details}
        payload = {
            "summary": clipped(summary, _SUMMARY_LIMIT),
            "severity": plugin.severity or ("info" if message.tone == "good" else message.tone),
            "source": plugin.source,
            "component": plugin.component,
            "group": plugin.group,
            "class": plugin.class_id,
            "custom_details": details | plugin.details,
        }
        links = {"Open in turnscope": message.link, **message.related_links}
        image = plugin.include_image and plugin.image_url(kind)
        return {
            "event_action": "trigger",
            "payload": {name: value for name, value in payload.items() if value},
            "client": "turnscope",
            "client_url": message.link,
            "links": [{"href": plugin.click}] * bool(plugin.click)
            + [{"href": url, "text": text} for text, url in links.items() if url],
            "images": image and [{"src": image, "alt": kind.value}],
        }
