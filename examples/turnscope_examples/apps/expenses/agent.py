"""Try: File R10481 and R10485."""

import re
from importlib.resources import files
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.tools.function_tool import FunctionTool

from turnscope import Budget, GuardedConnector
from turnscope_examples.scripted import choose_model

from . import script
from .tools import (
    book_hotel,
    get_exchange_rate,
    is_above_limit,
    list_transactions,
    read_receipt,
    search_flights,
    submit_claim,
)


def build_app(*, offline: bool = False) -> App:
    assistant = LlmAgent(
        name="expense_assistant",
        model=choose_model("gemini-3.1-pro-preview", script.assistant, offline=offline),
        instruction=files(__package__).joinpath("policy.md").read_text(encoding="utf-8"),
        tools=[
            read_receipt,
            get_exchange_rate,
            FunctionTool(submit_claim, require_confirmation=is_above_limit),
            list_transactions,
            search_flights,
            book_hotel,
        ],
    )
    return App(name="expenses", root_agent=assistant)


def hide_card_numbers(text: str) -> str:
    return re.sub(r"\b(?:\d[ -]?){15}\d\b", "[card number]", text)


def build_connector(**options: Any) -> GuardedConnector:
    defaults: dict[str, Any] = {
        "label_keys": ["tenant"],
        # A quarter's statement takes 17 passes, so a pass limit alone must be a loose one.
        "budget": Budget(max_passes=40, max_cost_usd=1.00, max_seconds=120),
        "on_loop": "nudge",
        "stop_reply": "I could not finish this, and nothing was filed. Please ask finance.",
        "capture_content": True,
        "redact": hide_card_numbers,
    }
    return GuardedConnector(**defaults | options)


app = build_connector().attach(build_app())
