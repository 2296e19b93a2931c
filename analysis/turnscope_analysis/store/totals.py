"""The manifest's running totals of what has been stored, which `serve` gives to Prometheus.

They are published with the rows that they count, so each turn is counted once, whichever process
stored it and however often that was killed. Deleting or repricing rows leaves them alone.
"""

from datetime import date

import msgspec


class Totals(msgspec.Struct, frozen=True, omit_defaults=True):
    """Of one agent's turns. An unknown name is empty."""

    service: str
    environment: str
    agent: str
    is_late: bool  # stored long after they ran, as by a backfill
    changed_on: date
    counted: dict[str, float] = {}  # by measure. These never fall.
    # What deriving a turn again took away (below 0) or moved here, and `counted` cannot show yet.
    unsettled: dict[str, float] = {}
