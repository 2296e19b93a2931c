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
