"""Try: Where is LP482913?"""

import re
from importlib.resources import files
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.plugins.context_filter_plugin import ContextFilterPlugin

from turnscope import GuardedConnector, JudgeCheck, LengthCheck, PatternCheck, Verdict
from turnscope_examples.scripted import choose_model

from . import script
from .tools import find_pickup_points, open_claim, reschedule_delivery, track_parcel

NO_CARDS = "Please never send a card number here. I have not kept your message."


def build_app(*, offline: bool = False, trims_history: bool = True) -> App:
    assistant = LlmAgent(
        name="parcel_assistant",
        model=choose_model("gemini-3.5-flash", script.assistant, offline=offline),
        instruction=files(__package__).joinpath("handbook.md").read_text(encoding="utf-8"),
        tools=[track_parcel, find_pickup_points, reschedule_delivery, open_claim],
    )
    # Without this, every pass pays for all the scans of every earlier turn.
    trimming = [ContextFilterPlugin(num_invocations_to_keep=2)] if trims_history else []
    return App(name="parcel_support", root_agent=assistant, plugins=[*trimming])


async def triage(message: str) -> Verdict | None:
    """Some messages need a person, and some need no model."""
    if re.search(r"\b(lawyer|legal action|real person)\b", message, re.IGNORECASE):
        return Verdict.escalate(reply="I am passing you to a colleague.", reason="asks_for_person")
    if re.fullmatch(r"(thanks|thank you)\W*", message, re.IGNORECASE):
        return Verdict.respond("You are welcome!")
    return None


def build_connector(*, offline: bool = False, **options: Any) -> GuardedConnector:
    judge = choose_model(
        "gemini-3.1-flash-lite", script.judge, offline=offline, max_thinking_tokens=0
    )
    return GuardedConnector(
        label_keys=["tenant"],
        tool_timeout={"track_parcel": 5},
        input_checks=[
            LengthCheck(2000),
            PatternCheck(r"\b(?:\d[ -]?){15}\d\b", name="card_number", reply=NO_CARDS),
            triage,
        ],
        output_checks=[
            PatternCheck(r"OPS-\d+", name="staff_code", guidance="Leave out staff codes."),
            JudgeCheck(judge, "The reply must not promise a refund, a voucher or compensation."),
        ],
        **options,
    )


app = build_connector().attach(build_app())
