"""Finds the pass that shows an incident best."""

from duckdb import DuckDBPyConnection

from turnscope_analysis.incidents.inputs import telling_passes
from turnscope_analysis.incidents.kinds import KINDS
from turnscope_analysis.sql import Query, literal, rows


def offending_pass(
    con: DuckDBPyConnection,
    kind: str,
    cause: str | None,
    turn_id: str,
    *,
    input_part: str | None = None,
    subject: str | None = None,
) -> int | None:
    """The `pass_index` that best shows an incident in one of its turns, if any one pass does."""
    orders = KINDS[kind].pass_orders
    if cause in ("history", "cache"):
        found = telling_passes(con, f"turn_id = {literal(turn_id)}", cause, input_part, subject)
    elif order := orders.get(cause) or orders.get(None):
        sql = f"select pass_index from passes where turn_id = $turn order by {order} limit 1"
        query = Query.bind(sql, {"turn": turn_id, "subject": subject})
        found = rows(con, query.sql, query.parameters)
    else:
        found = []
    return int(found[0]["pass_index"]) if found else None
