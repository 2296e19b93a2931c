"""Tells whether a tool that did not raise has failed, said no, or found nothing."""

import re
from itertools import islice
from typing import Any

from turnscope_core.loops.names import Action, word_set, words_of

ERROR, NEGATIVE, EMPTY = "error", "negative", "empty"

# A page about errors, or a count of them, also begins with that word.
_ERROR_TEXT = re.compile(
    r"""\W{0,6}(?:
        (?i:(?:tool|api|http|mcp|internal|unexpected|unhandled|server|connection)[ _]){0,2}
        (?i:error|exception|failed|failure|fatal)
        (?:\W{0,3}$
          |(?:\ (?i:code:?\ )?-?\d{3,5}|\ ?\([^)\n]{1,40}\))?\ ?(?:[:!\]>]|-\ |–|—)
            (?!\W{0,3}(?i:none|null|false|0(?:\.\d{1,9})?%?)\W{0,3}(?:$|\n))
          |\ \d{3}\b
          |\ (?:to|while|when|during|occurred|in\ thread|from\ server)\b
          |\ (?!(?:handl|logg|report|track|monitor|messag)ing)[a-z]{2,12}ing\b)
        |(?:\w{1,30}\.){0,6}[A-Z]\w{0,40}(?:Error|Exception)[:(]
        |Traceback\ \(most\ recent
        |(?i:an?\ (?:unexpected\ |internal\ )?(?:error|exception)\ (?:has\ )?occurred)
        |ERROR\ [\w\[]
    )""",
    re.VERBOSE,
)
_PRINTED_MCP_ERROR = re.compile(r"\bis(_e|E)rror=True(,? \w+=[\w']+)*\)?$")  # a result's repr
_RETRY_PLUGIN = "ERROR_HANDLED_BY_REFLECT_AND_RETRY_PLUGIN"

_GOOD_IF_NONE = """
    alerts changes conflicts diagnostics differences errors failed failures findings issues problems
    violations vulnerabilities warnings"""
_NOTHING_TEXT = re.compile(
    rf"\b(?:(?:no|0|zero) (?!{'|'.join(_GOOD_IF_NONE.split())})(?:\w{{1,20}} ){{0,3}}"
    r"(?:found|results?|match(?:es|ed|ing)?|hits|rows(?! affected)|records|documents|items|data)\b"
    r"|nothing (?:\w{1,20} )?(?:found|matche[sd])|not found|(?:n't|not|unable to) (?:find|match)"
    r"|(?:found|returned) (?:no|0|nothing)\b(?! (?:errors|issues|problems))"
    r"|^\W{0,2}(?:none|null|empty)\W{0,2}$)"
)
_REFUSAL_TEXT = re.compile(
    r"\b(?:denied|forbidden|unauthori[sz]ed|not allowed|unavailable|timed out|too many requests"
    r"|no such|^invalid|^unable to|^could not|^cannot|^http [45]\d\d)\b"
)
_LONGEST_MESSAGE = 300
_BESIDE_THE_ANSWER = word_set(_GOOD_IF_NONE) | word_set("""
    attachments columns facets fields filters headers keywords labels links logs notes skipped
    suggestions tags terms""")
_SUCCESS_KEYS = word_set("ok succeeded success")
_FOUND_KEYS = word_set("count exists found hits matches results total")
_ANSWER_KEYS = word_set("answer data match result results")
_MESSAGE_KEYS = word_set("detail message msg output result results status text")
_BAD_STATUSES = word_set("denied fail failed failure forbidden invalid rejected unauthorized")
_MOST_KEYS = 30


def is_error(layers: list[Any]) -> bool:
    for value in layers:
        if type(value) is dict:
            if value.get("isError") is True or value.get("is_error") is True:  # MCP's
                return True
            status = value.get("status")
            if value.get("error") or (isinstance(status, str) and status.lower() == "error"):
                return True
            if value.get("response_type") == _RETRY_PLUGIN:
                return True
    text = layers[-1]
    if type(text) is not str:
        return False
    if _ERROR_TEXT.match(text, 0, _LONGEST_MESSAGE):
        return True
    return "rror=True" in text[-64:] and bool(_PRINTED_MCP_ERROR.search(text[-64:]))


def shortfall(value: Any, action: Action) -> str | None:
    """How a result that is no error still gave the model nothing to go on, if it did."""
    if type(value) is dict and _says_no(value):
        return NEGATIVE
    is_message = type(value) is str and len(value) <= _LONGEST_MESSAGE
    if is_message and _REFUSAL_TEXT.search(value.lower()):
        return NEGATIVE
    if action is Action.WRITE or action is Action.CHECK:
        return None
    if value is None or value == {} or (is_message and not value.strip()):
        return None if action is Action.OTHER else EMPTY  # a command may succeed in silence
    return EMPTY if _is_nothing(value, 0) else None


def _says_no(result: dict[Any, Any]) -> bool:
    if result.get("ok") is False or result.get("success") is False:
        return True
    if result.get("error_message") or (result.get("errors") and not result.get("data")):
        return True
    for name in ("status", "status_code", "statusCode", "code"):
        status = result.get(name)
        if (type(status) is int and 400 <= status < 600) or (
            type(status) is str and status[:20].lower() in _BAD_STATUSES
        ):
            return True
    code = result.get("exit_code") or result.get("returncode") or result.get("exitCode")
    return type(code) is int


def _is_nothing(value: Any, depth: int) -> bool | None:
    """True if it shows that nothing was found, False if it holds something, and else None."""
    if type(value) is list:
        return not value
    if type(value) is str:
        is_short = len(value) <= _LONGEST_MESSAGE
        return (is_short and bool(_NOTHING_TEXT.search(value.lower().replace("_", " ")))) or None
    if type(value) is not dict or depth > 2:
        return None
    verdict = None
    for key, item in islice(value.items(), _MOST_KEYS):
        last = (words_of(str(key)[:64]) or ("",))[-1]
        if last in _BESIDE_THE_ANSWER:
            continue
        if type(item) in (list, dict) or (last in _MESSAGE_KEYS and type(item) is str):
            found = _is_nothing(item, depth + 1)
        elif item is None:
            found = last in _ANSWER_KEYS or None
        elif last in _FOUND_KEYS and type(item) is not str:
            found = not item or (False if depth == 0 else None)
        else:
            found = False if item is True and last not in _SUCCESS_KEYS else None
        if found is False:
            return False
        verdict = verdict or found
    return verdict
