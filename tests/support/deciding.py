"""Decisions about the incidents of `SteadyTurns`."""

from tests.support.steady_turns import hour
from turnscope_analysis.decisions import DecisionLog
from turnscope_analysis.decisions.incident_states import INCIDENTS, states
from turnscope_analysis.incidents.public_tables import create_public_tables
from turnscope_analysis.sql import rows
from turnscope_ingest.storage import open_files


class DecidingStore:
    """Stands in for a snapshot, so that one detection serves every story."""

    location = "store"

    def __init__(self, turns, folder, now):
        self.turns, self.log, self.incidents = turns, DecisionLog(open_files(folder)), self
        self._now = now

    def reconsider(self, now=None):
        self.log.refresh()
        con, clock = self.turns.con, hour(now or self._now)
        create_public_tables(con, states(self.log.entries, rows(con, INCIDENTS), clock))

    def rows(self, sql, parameters=None):
        return rows(self.turns.con, sql, parameters)
