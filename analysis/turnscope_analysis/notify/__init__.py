"""Messages to Slack, mail or a webhook, through Apprise."""

from turnscope_analysis.notify.own_health import HealthWatch
from turnscope_analysis.notify.reports import send_report
from turnscope_analysis.notify.routes import load_routes
from turnscope_analysis.notify.watch import IncidentWatch

__all__ = ["HealthWatch", "IncidentWatch", "load_routes", "send_report"]
