"""The assistant's tools, over a made-up carrier. A tracking number always gives the same parcel."""

import random
from typing import Any

from turnscope_examples.scripted import pause

TOWNS = ("Leipzig", "Utrecht", "Lyon", "Ghent", "Malmo", "Graz", "Porto", "Turin", "Brno", "Cork")
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")
_STATUSES = ("in transit", "in transit", "at customs", "out for delivery", "delayed", "delivered")
_SCANS = (
    "Arrived at the sorting centre and unloaded from the line haul",
    "Weighed, measured and checked against the sender's manifest",
    "Sorted to the outbound lane for the next centre on its route",
    "Loaded on the line haul and departed from the sorting centre",
)


async def track_parcel(tracking_number: str) -> dict[str, Any]:
    """Get a parcel's status, its expected day of delivery and all of its scans.

    Args:
        tracking_number: LP and six digits, such as LP482913.
    """
    # Numbers that end in 00 are with a partner whose system hangs, which shows the tool timeout.
    await pause(60 if tracking_number.endswith("00") else 0.18)
    parcel = random.Random(tracking_number)
    route = parcel.sample(TOWNS, parcel.randint(4, 7))
    return {
        "tracking_number": tracking_number,
        "status": parcel.choice(_STATUSES),
        "expected_on": parcel.choice(WEEKDAYS),
        "last_seen_in": route[-1],
        "postcode": str(parcel.randint(10_000, 99_999)),
        "weight_kg": round(parcel.uniform(0.3, 14), 1),
        "scans": [
            {
                "day": day,
                "time": f"{4 + 5 * step:02}:{parcel.randrange(60):02}",
                "centre": f"{town} sorting centre",
                "event": event,
                "scanned_by": {"device": "fixed tunnel scanner", "was_read_first_time": True},
                "condition": {"label": "legible", "packaging": "intact", "seal": "unbroken"},
                "handling": {"is_fragile": False, "needs_signature": False, "is_oversize": False},
                "staff_note": f"OPS-{parcel.randrange(10_000):04} lane {parcel.randint(1, 40)}",
            }
            for day, town in enumerate(route, 1)
            for step, event in enumerate(_SCANS)
        ],
    }


async def find_pickup_points(postcode: str) -> dict[str, Any]:
    """List the lockers and shops near a postcode, nearest first.

    Args:
        postcode: The postcode that track_parcel gave.
    """
    await pause(0.25)
    area = random.Random(postcode)
    streets = area.sample(("Mill", "Station", "Market", "Harbour", "Church", "Park"), 5)
    return {
        "points": [
            {
                "name": f"{street} Street {area.choice(('locker', 'newsagent', 'grocer'))}",
                "distance_m": 250 * rank + area.randrange(200),
                "hours": dict.fromkeys(WEEKDAYS, f"07:00 to {area.randint(18, 22)}:00"),
            }
            for rank, street in enumerate(streets, 1)
        ]
    }


async def reschedule_delivery(tracking_number: str, weekday: str) -> dict[str, Any]:
    """Move a parcel's delivery to another day.

    Args:
        tracking_number: The parcel.
        weekday: Monday to Friday.
    """
    await pause(0.4)
    if weekday not in WEEKDAYS:
        return {"error": f"We do not deliver on {weekday}."}
    return {"tracking_number": tracking_number, "expected_on": weekday, "window": "08:00 to 19:00"}


async def open_claim(tracking_number: str, reason: str) -> dict[str, Any]:
    """Open a claim, which the claims team then decides.

    Args:
        tracking_number: The parcel.
        reason: Either "damaged" or "lost".
    """
    await pause(0.6)
    return {"claim_id": f"CL-{tracking_number[2:]}", "reason": reason, "decided_within_days": 5}
