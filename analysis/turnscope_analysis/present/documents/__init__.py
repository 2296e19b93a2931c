"""A report, a comparison or a backtest as text, Markdown or HTML.

Each format's module makes text from traces harmless in its own way.
"""
