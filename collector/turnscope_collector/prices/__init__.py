"""What a model request costs: list prices from genai-prices, and the settings' own."""

from turnscope_collector.prices.book import PriceBook
from turnscope_collector.prices.rates import Rate, Usage

__all__ = ["PriceBook", "Rate", "Usage"]
