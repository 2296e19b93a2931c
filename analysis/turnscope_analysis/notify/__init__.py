"""Messages to pagers, chats, mail and webhooks, each named by an Apprise URL."""

from turnscope_analysis.notify.own_health import HealthWatch
from turnscope_analysis.notify.reports import send_report
from turnscope_analysis.notify.routes import load_routes
from turnscope_analysis.notify.watch import IncidentWatch

__all__ = ["HealthWatch", "IncidentWatch", "load_routes", "send_report"]
