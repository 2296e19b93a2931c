"""What the users of each app say. `hour` counts from the end of the samples, so it is negative."""

from random import Random

from turnscope_examples.apps.parcel_support.tools import WEEKDAYS
from turnscope_examples.visits import Message, Visit

OSLO_OFFICE_OPENS = -44
NEWS_OUTAGE = (-124, -100)

_FOLLOW_UPS = {
    "Has it moved since this morning?": 26,
    "Why is it taking so long?": 18,
    "And what about {parcel}?": 26,
    "Can I pick it up from a locker?": 10,
    "Can you deliver it on {weekday} instead?": 10,
    "What does the last note on it say?": 1.2,
    "The box arrived damaged.": 3,
    "It must be lost. I want a refund.": 1.2,
    "Can I pay the duty here? My card is 4111 1111 1111 1111.": 0.8,
    "Here is the shop's whole email:" + " Your order is on its way." * 100: 0.3,
}
_TOPICS = (
    "heat pumps",
    "sodium batteries",
    "vertical farms",
    "green steel",
    "electric ferries",
    "district cooling",
    "timber towers",
    "tidal power",
)


def customer(rng: Random, hour: float) -> Visit:
    def parcel() -> str:
        return f"LP{rng.randrange(100_000, 1_000_000)}"

    opening = {"Where is {parcel}?": 8, "Any news of {parcel} and {other}?": 2}
    texts = ["Hello, my parcel is late."] if rng.random() < 0.2 else []
    texts += _pick(rng, opening) + _pick(rng, _FOLLOW_UPS, rng.randint(3, 8))
    if rng.random() < 0.3:
        texts += _pick(rng, {"Thanks!": 6, "Let me talk to a real person.": 1})
    messages = [
        Message(
            text.format(parcel=parcel(), other=parcel(), weekday=rng.choice(WEEKDAYS)),
            after=rng.randint(12, 90),
        )
        for text in texts
    ]
    (tenant,) = _pick(rng, {"marlow-books": 5, "tern-outdoor": 3, "pippin-toys": 2})
    return Visit(f"customer-{rng.randrange(1500):04}", tenant, messages)


def employee(rng: Random, hour: float) -> Visit:
    requests = {
        "File {receipts}.": 66,
        "What is the limit for a claim?": 14,
        "What went on my card last week?": 9,
        "What went on my card last month?": 7,
        "What went on my card last quarter?": 4,
    }
    messages = [
        Message(text.format(receipts=_receipts(rng, 10_000, 90_000)), after=rng.randint(20, 120))
        for text in _pick(rng, requests, rng.choice((1, 1, 2, 3)))
    ]
    number = rng.randrange(240)
    tenant = ("fjord-analytics", "halden-energy", "marlow-books")[number % 3]
    confirms = rng.random() < 0.9
    return Visit(f"employee-{number:04}", tenant, messages, confirms, rng.randint(4, 40))


def oslo_employee(rng: Random, hour: float) -> Visit:
    """Their receipts are in a currency that the treasury does not quote."""
    text = f"File {_receipts(rng, 90_000, 100_000)}.{rng.choice(('', ' It is urgent.'))}"
    return Visit(f"employee-{rng.randrange(300, 330):04}", "fjord-analytics", [Message(text)])


def analyst(rng: Random, hour: float) -> Visit:
    messages = []
    for topic in rng.sample(_TOPICS, rng.choice((1, 2, 2, 3))):
        state: dict[str, str | None] = {
            f"simulate_{source}": rng.choice(("error", "hang", "escalate"))
            if rng.random() < 0.007
            else None
            for source in ("web", "papers", "news")
        }
        if NEWS_OUTAGE[0] <= hour < NEWS_OUTAGE[1]:
            state["simulate_news"] = "error"
            if rng.random() < 0.1:  # everyone turns to the web, and some answers lose their quorum
                state["simulate_web"] = "hang"
        messages.append(Message(f"Brief me on {topic}.", rng.randint(40, 200), state))
    number = rng.randrange(25)
    tenant = ("halden-energy", "fjord-analytics")[number % 2]
    return Visit(f"analyst-{number:04}", tenant, messages)


def _receipts(rng: Random, first: int, last: int) -> str:
    numbers = rng.sample(range(first, last), rng.choice((1, 1, 2, 2, 3, 4)))
    return " and ".join(f"R{number}" for number in numbers)


def _pick(rng: Random, weights: dict[str, float] | dict[str, int], count: int = 1) -> list[str]:
    return rng.choices(list(weights), list(weights.values()), k=count)
