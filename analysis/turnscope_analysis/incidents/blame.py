"""Finds the pass that shows an incident best."""

from duckdb import DuckDBPyConnection

from turnscope_analysis.incidents.kinds import KINDS


def offending_pass(
    con: DuckDBPyConnection, kind: str, cause: str | None, turn_id: str
) -> int | None:
    """The `pass_index` that best shows an incident in one of its turns, if any one pass does."""
    orders = KINDS[kind].pass_orders
    if not (order := orders.get(cause) or orders.get(None)):
        return None
    query = f"select pass_index from passes where turn_id = $turn order by {order} limit 1"
    found = con.execute(query, {"turn": turn_id}).fetchall()
    return int(found[0][0]) if found else None
