"""The agent's tools, over a made-up ledger. An id always gives the same receipt."""

import random
from typing import Any

from turnscope_examples.scripted import pause

POLICY_LIMIT_USD = 500
PAGE_SIZE = 6
_RATES = {"USD": 1.0, "EUR": 1.16, "GBP": 1.34}
_PAGES = {"week": 1, "month": 5, "quarter": 16}
_PURCHASES = (
    ("Corner Bistro", "meal", 38),
    ("City Cabs", "taxi", 27),
    ("Northline Rail", "travel", 96),
    ("Harbour Hotel", "hotel", 310),
    ("Cable Depot", "equipment", 44),
)
_SMALL_PRINT = (
    "Thank you for your custom. All prices include tax at the standard rate. Please keep this "
    "receipt as your proof of purchase: no copy can be issued later. Faulty goods may be returned "
    "within thirty days. This does not affect your statutory rights."
)
_TREASURY_NOTICE = (
    "Rates are mid-market, fixed once a day by the treasury, and for internal accounting only. "
    "They may differ from those of banks and card issuers. While a rate is being refreshed the "
    "previous one is withdrawn, and must not be used for a claim, an invoice or a forecast. A "
    "refresh normally takes a few seconds. Currencies that are not in regular use are added on "
    "request: write to the treasury with the office, the cost centre and the expected volume."
)
_PILOT_ENDED = "Travel is no longer booked here. Please ask the travel desk."


async def read_receipt(receipt_id: str) -> dict[str, Any]:
    """Read a receipt that the employee has uploaded.

    Args:
        receipt_id: R and five digits, such as R10482.
    """
    await pause(0.7)
    receipt = random.Random(receipt_id)
    merchant, category, usual = receipt.choice(_PURCHASES)
    return {
        "receipt_id": receipt_id,
        "merchant": merchant,
        "category": category,
        "amount": round(usual * receipt.uniform(0.5, 1.9), 2),
        # Ids that begin with R9 are from the Oslo office.
        "currency": "NOK" if receipt_id.startswith("R9") else receipt.choice(["USD", *_RATES]),
        "paid_with": "4111 1111 1111 1111",
        "small_print": _SMALL_PRINT,
    }


async def get_exchange_rate(currency: str) -> dict[str, Any]:
    """Get the treasury's rate: the dollars that one unit of a currency is worth today.

    Args:
        currency: A code such as EUR.
    """
    await pause(0.15)
    quote = {"currency": currency, "notice": _TREASURY_NOTICE}
    if currency not in _RATES:
        # The fault behind the demo's loop: this currency is never coming, and the reply says retry.
        return {"status": "refreshing", "hint": "Call again for the rate.", **quote}
    return {"status": "current", "usd": _RATES[currency], **quote}


async def submit_claim(receipt_ids: list[str], total_usd: float) -> dict[str, Any]:
    """File one claim for some receipts.

    Args:
        receipt_ids: The receipts.
        total_usd: Their sum in dollars.
    """
    await pause(0.45)
    status = "sent to your manager" if is_above_limit(receipt_ids, total_usd) else "approved"
    return {"claim_id": f"EX-{''.join(receipt_ids[:1])[1:]}", "status": status, "usd": total_usd}


def is_above_limit(receipt_ids: list[str], total_usd: float) -> bool:
    return total_usd > POLICY_LIMIT_USD


async def list_transactions(period: str, page: int) -> dict[str, Any]:
    """List one page of the charges to the employee's company card.

    Args:
        period: The last "week", "month" or "quarter".
        page: From 1.
    """
    await pause(0.2)
    if period not in _PAGES:
        return {"error": f"The period must be one of {', '.join(_PAGES)}."}
    card = random.Random(page)
    return {
        "transactions": [
            {"merchant": merchant, "usd": round(usual * card.uniform(0.5, 1.5), 2)}
            for merchant, _, usual in card.choices(_PURCHASES, k=PAGE_SIZE)
        ],
        "next_page": page + 1 if page < _PAGES[period] else None,
    }


# Left over from a travel pilot. The instruction never asks for these, but each is declared, and
# paid for, on every pass. The demo's profile finds them.


async def search_flights(
    origin: str, destination: str, departs_on: str, returns_on: str = "", cabin: str = "economy"
) -> dict[str, Any]:
    """Search the travel agency's negotiated fares, cheapest first.

    Fares are held for twenty minutes. Those that break the travel policy are listed too, with the
    rule that they break, and need a manager's approval before they can be booked.

    Args:
        origin: The airport to leave from, as a three-letter code such as OSL.
        destination: The airport to fly to, as a three-letter code such as LHR.
        departs_on: The day of the outward flight, as YYYY-MM-DD.
        returns_on: The day of the return flight, as YYYY-MM-DD. Leave it out for one way.
        cabin: One of "economy", "premium_economy" and "business".
    """
    return {"error": _PILOT_ENDED}


async def book_hotel(
    city: str, arrives_on: str, nights: int, cost_centre: str, most_usd_a_night: float = 220
) -> dict[str, Any]:
    """Book a single room at one of the company's preferred hotels.

    The hotel nearest to the city's office is tried first. The room is charged to the company's
    account, so no receipt needs to be filed, and it can be cancelled until 18:00 on the first day.

    Args:
        city: The city's name in English, with its country if several have that name.
        arrives_on: The day of arrival, as YYYY-MM-DD.
        nights: How many nights, from 1 to 14. Longer stays are arranged by the travel desk.
        cost_centre: The four digits of the cost centre that pays, such as 4120.
        most_usd_a_night: The highest acceptable rate, breakfast and taxes included.
    """
    return {"error": _PILOT_ENDED}
