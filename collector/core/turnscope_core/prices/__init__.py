"""What a model request costs: list prices from genai-prices, and the settings' own."""

from turnscope_core.prices.book import PriceBook
from turnscope_core.prices.rates import Rate, Usage

__all__ = ["PriceBook", "Rate", "Usage"]
