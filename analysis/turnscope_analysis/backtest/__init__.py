"""What a budget or a loop policy would have done to stored turns. docs/compare.md explains it."""

from turnscope_analysis.backtest.trial import Backtest, backtest, suggest_pass_budgets

__all__ = ["Backtest", "backtest", "suggest_pass_budgets"]
