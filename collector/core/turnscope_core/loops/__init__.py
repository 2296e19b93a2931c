"""The loop rule, for the guard, the tables and the backtest alike.

`results` reduces a tool call to a few facts that hold no content, and `rule` judges those facts.
"""
