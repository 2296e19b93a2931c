from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from turnscope_core.errors import TurnscopeError
from turnscope_core.prices import PriceBook, Usage
from turnscope_core.settings import Settings

MILLION_IN = Usage(input_tokens=1_000_000, output_tokens=0)
MARCH = datetime(2026, 3, 2)


def book(toml):
    Path("turnscope.toml").write_text(toml)
    return PriceBook(Settings.load())


@pytest.mark.parametrize(
    ("provider", "model", "dollars"),
    [
        (None, "gemini-2.5-flash", 0.3),
        ("gcp.gemini", "models/gemini-2.5-flash", 0.3),
        (None, "gemini/gemini-2.5-flash", 0.3),
        ("vertex_ai", "projects/p/locations/eu/publishers/google/models/gemini-2.5-flash", 0.3),
        ("gemini", "gpt-4o-mini-2024-07-18", 0.15),
        (None, "openai/gpt-4o-mini", 0.15),
        ("ollama", "mistral-large", None),
        (None, "ollama_chat/mistral-large", None),
        ("openai", "deepseek-r1:8b", None),
        (None, "us.amazon.nova-pro-v1:0", 0.8),
        (None, "house-7b", None),
        (None, None, None),
    ],
)
def test_model_names_as_spans_spell_them(provider, model, dollars):
    assert PriceBook().cost(provider, model, MARCH, MILLION_IN) == pytest.approx(dollars)


def test_a_discount_holds_from_its_first_day_to_its_last_in_utc():
    prices = book("""
        [[prices.models]]
        model = "gemini-*"
        since = 2026-03-02
        until = 2026-03-03
        discount = 0.5
    """)
    tokyo = timezone(timedelta(hours=9))
    times = [MARCH.replace(tzinfo=tokyo), MARCH, MARCH + timedelta(1.9), MARCH + timedelta(2)]
    costs = [prices.cost(None, "gemini-2.5-flash", at, MILLION_IN) for at in times]
    assert costs == pytest.approx([0.3, 0.15, 0.15, 0.3])


def test_own_rates_tiers_and_aliases():
    prices = book("""
        [[prices.models]]
        model = "house-7b"
        input = 1
        output = 2

        [[prices.models]]
        model = "house-7b"
        above_input_tokens = 1000
        input = 3

        [[prices.models]]
        model = "eu-deployment"
        same_as = "gpt-4o-mini"
        output = 0
    """)
    assert prices.cost(None, "house-7b", MARCH, Usage(1000, 500, 0, 10)) == pytest.approx(0.00102)
    assert prices.cost(None, "house-7b", MARCH, Usage(1001, 0, 0, 10)) == pytest.approx(0.003023)
    assert prices.cost(None, "eu-deployment", MARCH, Usage(10**6, 0, 0, 99)) == pytest.approx(0.15)
    assert prices.name != PriceBook().name


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("inptu = 1", "unknown field `inptu`.*Did you mean `input`"),
        ("discount = 20", r"<= 1.0 - at `prices.models\[0\].discount`"),
        ("", "needs rates, `same_as` or `discount`"),
        ('same_as = "gtp-4o"', "a model with no list price"),
        ("input = 1\nsince = 2026-02-01\nuntil = 2026-01-01", "`until` is before `since`"),
    ],
)
def test_a_faulty_entry_is_refused_by_name(entry, message):
    with pytest.raises(TurnscopeError, match=message):
        book(f'[[prices.models]]\nmodel = "m"\n{entry}')
