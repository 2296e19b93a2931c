"""What a model request costs: list prices from genai-prices, and the settings' own."""

from turnscope_core.prices.book import Price, PriceBook
from turnscope_core.prices.rates import Rate
from turnscope_core.prices.usage import Usage

__all__ = ["Price", "PriceBook", "Rate", "Usage"]
