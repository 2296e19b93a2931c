"""Checks every section of the settings. Other commands check only those that they use."""

from turnscope_analysis.incidents.settings import IncidentSettings
from turnscope_analysis.notify.routes import NotifySettings
from turnscope_analysis.periods import time_zone
from turnscope_analysis.report.settings import ReportSettings
from turnscope_analysis.store.retention import RetentionSettings
from turnscope_collector.content_settings import ContentSettings
from turnscope_collector.dialects.origin import AttributeSettings
from turnscope_collector.errors import TurnscopeError
from turnscope_collector.loops import LoopSettings
from turnscope_collector.prices.overrides import PriceSettings
from turnscope_collector.receiver.config import ServeSettings
from turnscope_collector.settings import Settings
from turnscope_dashboard.settings import DashboardSettings

SHAPES: dict[str, type] = {
    "store": str,
    "attributes": AttributeSettings,
    "content": ContentSettings,
    "dashboard": DashboardSettings,
    "incidents": IncidentSettings,
    "loops": LoopSettings,
    "notify": NotifySettings,
    "prices": PriceSettings,
    "report": ReportSettings,
    "retention": RetentionSettings,
    "serve": ServeSettings,
}


def check_settings(settings: Settings) -> None:
    """Names the first fault of each section."""
    faults = []
    for name in settings.values:
        try:
            section: object = settings.section(name, SHAPES[name])
            if isinstance(section, ReportSettings):
                time_zone(section.timezone)
        except TurnscopeError as error:
            faults.append(str(error))
    if faults:
        raise TurnscopeError("\n".join(faults))
