"""One model's entry in genai-prices, in the terms of `Rate`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime

from genai_prices.types import (
    ConditionalPrice,
    ModelInfo,
    ModelPrice,
    PriceVariant,
    StartDateConstraint,
    TieredPrices,
    TimeOfDateConstraint,
)

_PRICE_KEYS = {
    "input": "input_mtok",
    "cached_input": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "output": "output_mtok",
    "search": "web_searches_kcount",
    "request": "requests_kcount",
    "input_audio": "input_audio_mtok",
    "input_image": "input_image_mtok",
    "input_video": "input_video_mtok",
    "cached_audio": "cache_audio_read_mtok",
    "cached_image": "cache_image_read_mtok",
    "output_audio": "output_audio_mtok",
    "output_image": "output_image_mtok",
    "output_video": "output_video_mtok",
    "cache_write_1h": "cache_write_1h_mtok",
}
# The list gives these models no rate for a modality because their plain rate is that rate. For any
# other model a missing rate is unknown: it gives gpt-4o-audio-preview only its text rates.
_SHARED_RATES = (
    (re.compile("gemini|transcribe|whisper"), "input_audio", "input"),
    (re.compile("tts|live-translate"), "output_audio", "output"),
    (re.compile("gpt-image"), "output_image", "output"),
)
# The names under which the list files a service tier: flex, batch and fast are one of each.
_TIER_CONDITIONS = ("service_tier", "processing", "speed")
# The list has one entry for both of Google's APIs, and says only in a note when they part.
_GEMINI_API_ONLY = re.compile(r"From\s+(\d{4}-\d\d-\d\d)\s+the\s+Gemini\s+API\s+routes")
_SEARCH_BY_PROMPT = re.compile(r"gemini-([12]\.|live-2\.)")


@dataclass(frozen=True)
class Listing:
    model: ModelInfo

    @property
    def bills_one_search(self) -> bool:
        """Before Gemini 3, search grounding is billed once a prompt."""
        return bool(_SEARCH_BY_PROMPT.search(self.model.id))

    def on_vertex(self) -> "Listing":
        """Without the changes of price that the list notes are for the Gemini API alone."""
        model = self.model
        note = _GEMINI_API_ONLY.search(model.price_comments or "")
        if not note or isinstance(model.prices, ModelPrice):
            return self

        def is_shared(entry: ConditionalPrice | PriceVariant) -> bool:
            rule = entry.constraint
            return not isinstance(rule, StartDateConstraint) or str(rule.start_date) < note[1]

        prices = list(filter(is_shared, model.prices)) or model.prices
        variants = list(filter(is_shared, model.price_variants or ()))
        return Listing(replace(model, prices=prices, price_variants=variants))

    def prices(self, at: datetime, input_tokens: int, tier: str) -> dict[str, float]:
        listed = vars(self.model.get_prices(at, dict.fromkeys(_TIER_CONDITIONS, tier)))
        found = {}
        for name, key in _PRICE_KEYS.items():
            price = listed.get(key)
            if isinstance(price, TieredPrices):
                passed = [step.price for step in price.tiers if input_tokens > step.start]
                price = passed[-1] if passed else price.base
            if price is not None:
                found[name] = float(price)
        return found

    def has_tier(self, tier: str, at: datetime) -> bool:
        return any(
            all(key in _TIER_CONDITIONS and value == tier for key, value in variant.when.items())
            and (variant.constraint is None or variant.constraint.active(at))
            for variant in self.model.price_variants or ()
        )

    def shared_rates(self) -> Iterator[tuple[str, str]]:
        """Each rate that, where it is not given, equals another."""
        return ((name, plain) for ids, name, plain in _SHARED_RATES if ids.search(self.model.id))

    def size_thresholds(self) -> set[int]:
        """Input sizes above which a rate changes."""
        tiered = (price for price in self.all_prices() if isinstance(price, TieredPrices))
        return {step.start for price in tiered for step in price.tiers}

    def all_prices(self) -> Iterator[object]:
        return (price for entry in self._entries() for price in vars(entry.prices).values())

    def rate_names(self) -> set[str]:
        rates = (each for entry in self._entries() for each in vars(entry.prices).items())
        return {name for name, price in rates if price is not None}

    def changes_during(self, day: date) -> set[datetime]:
        """The moments of a UTC day at which an off-peak rate starts or ends."""
        return {
            datetime.combine(
                day, datetime.combine(day, time, time.tzinfo or UTC).astimezone(UTC).time()
            )
            for entry in self._entries()
            if isinstance(rule := entry.constraint, TimeOfDateConstraint)
            for time in (rule.start_time, rule.end_time)
        }

    def _entries(self) -> list[ConditionalPrice | PriceVariant]:
        prices = self.model.prices
        standard = [ConditionalPrice(prices=prices)] if isinstance(prices, ModelPrice) else prices
        return [*standard, *(self.model.price_variants or ())]
