"""Why one set of turns cost more than another."""

from dataclasses import dataclass

from duckdb import DuckDBPyConnection

from turnscope_analysis.incidents.folder import MODELS, OUTSIDE_COST
from turnscope_analysis.sql import Parameters, Row, rows

# Each factor, in the order of the arithmetic, with what it measures.
FACTORS = {
    "traffic": "turns",
    "passes": "passes per turn",
    "history": "input tokens per pass",
    "output": "output tokens per pass",
    "cache": "share of input cached",
    "price": "dollars per million tokens",
    "tools": "tool and callback spending per turn",
}
FACTOR_UNITS = {"cache": "share", "price": "usd", "tools": "usd"}  # the others are plain numbers

# A turn whose cost is only partly known would read as a cheap one, so it is left out.
IS_PRICED = "not is_open and is_priced"


@dataclass(frozen=True)
class CostSplit:
    """`parts` add up to `excess_cost_usd`. The three mappings are keyed as `FACTORS` is."""

    baseline_cost_usd: float
    cost_usd: float
    excess_cost_usd: float
    parts: dict[str, float]
    before: dict[str, float | None]
    after: dict[str, float | None]

    @property
    def cause(self) -> str:
        """The factor that moved the cost most, in the direction that it went."""
        direction = 1 if self.excess_cost_usd >= 0 else -1
        return max(self.parts, key=lambda factor: direction * self.parts[factor])

    @classmethod
    def from_row(cls, row: Row) -> "CostSplit":
        return cls(
            row["baseline_cost_usd"],
            row["cost_usd"],
            row["excess_cost_usd"],
            {factor: row[f"{factor}_usd"] for factor in FACTORS},
            row["factors_before"],
            row["factors_after"],
        )


def split_cost(
    con: DuckDBPyConnection,
    before: str,
    after: str,
    parameters: Parameters = None,
    *,
    traffic_scale: float | None = 1.0,
) -> CostSplit | None:
    """Split the difference in cost between two queries, each of which gives rows of `turns`.

    `before` is first multiplied by `traffic_scale`, such as the ratio of two periods' lengths.
    None scales it to as many turns as `after` has, which leaves the change in cost per turn.
    Only fully priced turns count, and the result is None when a side has none.
    """
    scale = (
        "(select turns from sums where side = 'after') / turns"
        if traffic_scale is None
        else f"{float(traffic_scale)!r}::double"
    )
    found = rows(
        con,
        f"""
        with sums as (
            select
                side,
                count(*) as turns,
                sum(coalesce(pass_count, 1)) as passes,  -- an agent's total stands as one
                coalesce(sum(columns('^(input|cached_input|output)_(tokens|cost_usd)$')), 0),
                sum(cost_usd) as cost_usd,
                sum({OUTSIDE_COST}) as outside_cost_usd
            from (
                select 'before' as side, * from ({before})
                union all by name
                select 'after' as side, * from ({after})
            )
            where {IS_PRICED}
            group by side
        ),
        totals as (
            select 1 as key, side, columns(* exclude side) * if(side = 'before', {scale}, 1)
            from sums
        )
        from ({MODELS.text("cost_split")})
        """,
        parameters,
    )
    return CostSplit.from_row(found[0]) if found else None
