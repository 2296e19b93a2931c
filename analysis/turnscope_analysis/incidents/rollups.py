"""What detection needs of every turn, in a form that can be stored and updated hour by hour.

Each roll-up has an `hour` column, and its rows for an hour depend on that hour's turns alone.
"""

from turnscope_analysis.incidents.folder import MODELS
from turnscope_analysis.incidents.fragments import metric_sums
from turnscope_analysis.incidents.settings import IncidentSettings

ROLLUPS = ("hourly_sums", "flagged_turns", "repeated_turns")


def rollup_sql(name: str, settings: IncidentSettings, is_wanted: str = "true") -> str:
    """The roll-up of the turns for which `is_wanted` is true. That must take whole hours."""
    fragments = {"metric_sums": metric_sums(), "is_wanted": is_wanted}
    values = {"long_turn_passes": settings.long_turn_passes, "storm_turns": settings.storm_turns}
    return MODELS.query(f"rollups/{name}", values, fragments).text
