"""What the scripted model says in place of Gemini."""

import re

from turnscope_examples.scripted import Conversation, Reply, call

from .tools import POLICY_LIMIT_USD


def assistant(chat: Conversation) -> Reply:
    if receipt_ids := list(dict.fromkeys(re.findall(r"\bR\d{5}\b", chat.message.upper()))):
        return _file_receipts(chat, receipt_ids)
    if period := re.search(r"\b(week|month|quarter)\b", chat.message.lower()):
        return _add_up_card(chat, period[0])
    return (
        f"Claims of up to ${POLICY_LIMIT_USD} are paid in the next weekly run, and larger ones go "
        "to your manager. Give me receipt ids such as R10482 and I will file them, or ask what "
        "went on your card in the last week, month or quarter."
    )


def _file_receipts(chat: Conversation, receipt_ids: list[str]) -> Reply:
    receipts = chat.results_of("read_receipt")
    if not receipts:
        return [call("read_receipt", receipt_id=each) for each in receipt_ids]
    if any("error" in receipt for receipt in receipts):
        return "I could not read your receipts just now, so nothing was filed. Please try again."
    quotes = chat.results_of("get_exchange_rate")
    rates = {"USD": 1.0} | {quote["currency"]: quote["usd"] for quote in quotes if "usd" in quote}
    if missing := sorted({receipt["currency"] for receipt in receipts} - rates.keys()):
        # It takes the loop guard's hint, unless the employee has pressed it to keep going.
        is_nudged = "Answer with what you have" in chat.instruction
        if is_nudged and "urgent" not in chat.message.lower():
            return f"I cannot get a rate for {missing[0]}, so nothing was filed. Try finance."
        return [call("get_exchange_rate", currency=currency) for currency in missing]
    total = round(sum(receipt["amount"] * rates[receipt["currency"]] for receipt in receipts), 2)
    if not (claim := chat.latest("submit_claim")):
        return [call("submit_claim", receipt_ids=receipt_ids, total_usd=total)]
    if "claim_id" not in claim:
        return f"The claim for ${total:.2f} was not confirmed, so nothing was filed."
    return f"I filed claim {claim['claim_id']} for ${total:.2f}. It has been {claim['status']}."


def _add_up_card(chat: Conversation, period: str) -> Reply:
    pages = chat.results_of("list_transactions")
    if any("error" in page for page in pages):
        return "I could not read your card's statement just now. Please try again."
    if page := pages[-1]["next_page"] if pages else 1:
        return [call("list_transactions", period=period, page=page)]
    amounts = [charge["usd"] for each in pages for charge in each["transactions"]]
    return f"Your card had {len(amounts)} charges in the last {period}: ${sum(amounts):,.2f}."
