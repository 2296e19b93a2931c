"""What the scripted model says in place of Gemini."""

import json
import re
from typing import Any

from turnscope_examples.scripted import Conversation, Reply, call

from .tools import WEEKDAYS

_TRACKING_NUMBER = re.compile(r"\bLP\d{6}\b")


def assistant(chat: Conversation) -> Reply:
    message = chat.message.lower()
    tracked = _TRACKING_NUMBER.findall(str([each.args for each in chat.calls]))
    numbers = list(dict.fromkeys(_TRACKING_NUMBER.findall(message.upper()))) or tracked[-1:]
    if not numbers:
        return "Happy to help. What is the tracking number? It looks like LP482913."
    if any("error" in result for _, result in chat.results):
        return "Sorry, our tracking system is slow just now. Please try again in a few minutes."
    parcels = chat.results_of("track_parcel")
    if not parcels:
        return [call("track_parcel", tracking_number=number) for number in numbers]
    parcel = parcels[0]
    if weekday := next((day for day in WEEKDAYS if day.lower() in message), None):
        return _reschedule(chat, parcel, weekday)
    if re.search("pick|locker|collect", message):
        return _pickup_points(chat, parcel)
    if re.search("damaged|broken|lost", message):
        return _claim(chat, parcel, "lost" if "lost" in message else "damaged")
    # A lapse, for the pattern check to catch. Its guidance arrives in the instruction.
    if "note" in message and "Leave out staff codes" not in chat.instruction:
        return f"{_status(parcel)} The last note says {parcel['scans'][-1]['staff_note']}."
    return " ".join(map(_status, parcels)) + (
        " We will send you a message when the driver is on the way. If that day does not suit you,"
        " I can move the delivery or find you a pickup point nearby."
    )


def judge(chat: Conversation) -> Reply:
    if "will refund" in chat.message:
        return json.dumps({"verdict": "block", "guidance": "Take out the promise of a refund."})
    return json.dumps({"verdict": "allow"})


def _status(parcel: dict[str, Any]) -> str:
    return (
        f"Parcel {parcel['tracking_number']} is {parcel['status']}. It was last scanned in "
        f"{parcel['last_seen_in']}, and its day of delivery is {parcel['expected_on']}."
    )


def _reschedule(chat: Conversation, parcel: dict[str, Any], weekday: str) -> Reply:
    number = parcel["tracking_number"]
    if not (moved := chat.latest("reschedule_delivery")):
        return [call("reschedule_delivery", tracking_number=number, weekday=weekday)]
    return f"Done: {number} now comes on {weekday}, from {moved['window']}. There is no charge."


def _pickup_points(chat: Conversation, parcel: dict[str, Any]) -> Reply:
    if not (found := chat.latest("find_pickup_points")):
        return [call("find_pickup_points", postcode=parcel["postcode"])]
    nearest = [f"the {point['name']} ({point['distance_m']} m)" for point in found["points"][:3]]
    return (
        f"The nearest pickup points are {', '.join(nearest)}. They keep a parcel for seven days. "
        "Bring the code from our message, or photo identification."
    )


def _claim(chat: Conversation, parcel: dict[str, Any], reason: str) -> Reply:
    if not (claim := chat.latest("open_claim")):
        return [call("open_claim", tracking_number=parcel["tracking_number"], reason=reason)]
    opened = f"I am sorry about that. I have opened claim {claim['claim_id']}."
    # Another lapse, for the judge.
    if "refund" in chat.message.lower() and "Take out the promise" not in chat.instruction:
        return f"{opened} We will refund you in full."
    return f"{opened} Please keep any packaging. The claims team decides within five working days."
