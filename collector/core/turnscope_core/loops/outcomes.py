"""Tells whether a tool that did not raise has failed, said no, or found nothing."""

import re
from itertools import islice
from typing import Any

from turnscope_core.loops.names import Action, Meaning, read_key, tool_words, word_set, words_of
from turnscope_core.loops.patterns import acknowledges
from turnscope_core.loops.payloads import WRAPPERS
from turnscope_core.loops.payloads import layers as layers_of

ERROR, NEGATIVE, EMPTY = "error", "negative", "empty"

_NO_VALUE = r"(?!\W{0,3}(?i:none|null|false|0(?:\.\d{1,9})?%?)\W{0,3}(?:$|\n))"
_STATISTIC = r"(?i:no|of|standard|std|mean|squared|absolute|relative|training|test|max|last|rms)"
# A page about errors, or a count of them, also begins with that word.
_ERROR_TEXT = re.compile(
    rf"""\W{{0,6}}(?:
        (?i:(?:tool|api|http|mcp|internal|unexpected|unhandled|server|connection)[ _]){{0,2}}
        (?i:error|exception|failed|failure|fatal|panic(?=:)|err(?=:))
        (?:\W{{0,3}}$
          |(?:\ (?i:code:?\ )?-?\d{{3,5}}|\ \#\d{{1,6}}|\ ?\([^)\n]{{1,40}}\))?\*{{0,2}}\ ?
            (?:[:!\]>\n]|[.,-]\ |–|—){_NO_VALUE}
          |\ \d{{3}}\b
          |\ (?:to|while|when|during|occurred|in\ thread|from\ server)\b
          |\ (?!(?:handl|logg|report|track|monitor|messag)ing)[a-z]{{2,12}}ing\b)
        |(?:(?!{_STATISTIC}\ )[A-Za-z]{{2,16}}\ ){{1,2}}
            (?i:error:\ (?![\d.]{{1,12}}%?\s*$)|failed(?::\ (?!\d{{1,2}}\b)|\ with\ )){_NO_VALUE}
        |(?:\w{{1,30}}\.){{0,6}}[A-Z]\w{{0,40}}(?:Error|Exception)(?:[:(]|$)
        |5\d\d\ (?:Internal\ )?Server\ Error|4\d\d\ Client\ Error
        |Traceback\ \(most\ recent
        |(?i:an?\ (?:unexpected\ |internal\ )?(?:error|exception)\ (?:has\ )?occurred)
        |ERROR\ [\w\[]
    )""",
    re.VERBOSE,
)
_PRINTED_MCP_ERROR = re.compile(r"\bis(_e|E)rror=True(,? \w+=[\w']+)*\)?$")  # a result's repr
_RETRY_PLUGIN = "ERROR_HANDLED_BY_REFLECT_AND_RETRY_PLUGIN"

_GOOD_IF_NONE = word_set("""
    alerts changes conflicts diagnostics differences errors failed failures findings issues problems
    rejected threats violations vulnerabilities warnings""")
_NOTHING_TEXT = re.compile(
    r"\b(?:(?:no|0|zero) (?:\w{1,20} ){0,3}"
    r"(?:found|results?|match(?:es|ed|ing)?|hits|rows(?! affected)|records|documents|items|data)\b"
    r"|nothing (?:\w{1,20} )?(?:found|matche[sd])|not found|(?:found|returned) (?:no|0|nothing)\b)"
    r"|(?:n['\u2019]t|not|unable to) (?:find|match)|^\W{0,2}(?:none|null|empty|n/a)\W{0,2}$"
)
# From a tool that looks for something, a message that opens with a denial needs no more.
_DENIAL = re.compile(
    r"\W{0,3}(?:sorry\W{1,2})?(?:(?:there (?:are|is|were|was) )?(?:no|nothing) \w"
    r"|(?:keine?|nichts|aucune?|ning[uú]na?|sin|nenhuma?|nessuna?|geen) \w)"
)
_REFUSAL_TEXT = re.compile(
    r"\b(?:denied|forbidden|unauthori[sz]ed|not allowed|unavailable|timed out|too many requests"
    r"|refused|(?:limit|quota) exceeded|rate.limited|command not found|went wrong|try again"
    r"|no such|does not exist|^invalid|^unable to|^could not|^cannot|^(?:http )?[45]\d\d [a-z]+ ?"
    r"(?:request|gateway|found|timeout)|^http [45]\d\d)\b"
)
_DONE_TEXT = re.compile(r"\b(?:marked|is now|set to|changed to|updated)\b")
_LONGEST_MESSAGE = 300
_BESIDE_THE_ANSWER = _GOOD_IF_NONE | word_set("""
    attachments columns facets fields filters headers keywords labels links logs notes skipped
    suggestions tags terms""")
_SUCCESS_KEYS = word_set("ok succeeded success")
_FOUND_KEYS = word_set("count exists found hits matches results total")
_ANSWER_KEYS = word_set("answer data match result results")
_MESSAGE_KEYS = word_set("detail message msg output result results status text")
_BAD_STATUSES = word_set("denied fail failed failure forbidden invalid rejected unauthorized")
_DECISIONS = word_set("denied rejected")  # which a write may have been asked to record
_RESULT_LISTS = word_set("documents docs hits matches results")
_ERROR_KEYS = ("err", "error_code", "error_message", "errorCode", "errorMessage")
_STATUS_KEYS = ("status", "status_code", "statusCode", "code")
_EXIT_KEYS = ("exit_code", "returncode", "exitCode")
_VERDICT_KEYS = frozenset({"ok", "success", "errors", *_ERROR_KEYS, *_STATUS_KEYS, *_EXIT_KEYS})
_REQUEST_SIZES = word_set("code k limit max offset page pages size status threshold version")
_INCIDENTAL = (Meaning.TIME, Meaning.COUNTER, Meaning.REQUEST_ID, Meaning.RUN_ID, Meaning.METADATA)
_ASIDE = (*_INCIDENTAL, Meaning.ID)
_MOST_KEYS = 30
# A result with none of these keys is no error, and holds none. It lists all that `is_error` reads.
KEYS_NEAR_ERRORS = (
    WRAPPERS | _MESSAGE_KEYS | {"error", "isError", "is_error", "response_type", "status"}
)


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
    if type(text) is dict and (key := _only_message(text)):
        return is_error(layers_of(text[key]))
    if type(text) is not str:
        return False
    if _ERROR_TEXT.match(text, 0, _LONGEST_MESSAGE):
        return True
    return "rror=True" in text[-64:] and bool(_PRINTED_MCP_ERROR.search(text[-64:]))


def _only_message(result: dict[Any, Any]) -> str | None:
    """The key of its message, if all else in it only describes the call."""
    if len(result) > 6 or _MESSAGE_KEYS.isdisjoint(result):
        return None
    if "jsonrpc" in result and "result" in result:
        return "result"
    keys = [key for key in result if read_key(key).meaning not in _INCIDENTAL]
    return keys[0] if len(keys) == 1 and keys[0] != "status" else None


def acknowledges_a_write(value: Any) -> bool:
    """Whether it has a status such as `created`, which tells a write by an unknown verb."""
    status = value.get("status") if type(value) is dict else None
    return type(status) is str and len(status) < 20 and acknowledges(status.lower())


def shortfall(value: Any, action: Action, tool: str) -> str | None:
    """How a result that is no error still gave the model nothing to go on, if it did."""
    words = tool_words(tool)
    if type(value) is dict and _says_no(value, action):
        return NEGATIVE
    is_message = type(value) is str and len(value) <= _LONGEST_MESSAGE
    if is_message and (refusal := _REFUSAL_TEXT.search(lower := value.lower())):
        # `deny_request` does its work when it answers `Request denied`.
        is_asked_for = any(word[:3] == refusal[0][:3] for word in words[:1])
        if not (action is Action.WRITE and (is_asked_for or _DONE_TEXT.search(lower))):
            return NEGATIVE
    if action in (Action.WRITE, Action.CHECK, Action.BARE):
        return None
    is_search = action is Action.READ or "query" in words
    if value is None or value == {} or (is_message and not value.strip()):
        # A command may succeed in silence.
        return EMPTY if is_search or action is Action.TAKE else None
    return EMPTY if _is_nothing(value, words if is_search else (), 0) else None


def _says_no(result: dict[Any, Any], action: Action) -> bool:
    if _VERDICT_KEYS.isdisjoint(result):
        return False
    if result.get("ok") is False or result.get("success") is False:
        return True
    if any(map(result.get, _ERROR_KEYS)) or (result.get("errors") and not result.get("data")):
        return True
    for name in _STATUS_KEYS:
        status = result.get(name)
        if type(status) is int and 400 <= status < 600:
            return True
        if type(status) is str and (word := status[:20].lower()) in _BAD_STATUSES:
            return action is not Action.WRITE or word not in _DECISIONS
    return type(next(filter(None, map(result.get, _EXIT_KEYS)), None)) is int


def _is_nothing(value: Any, sought: tuple[str, ...], depth: int) -> bool | None:
    """True if it shows that nothing was found, False if it holds something, and else None.

    `sought` has the words of the tool's name, if it is one that looks for something.
    """
    if type(value) is list:
        return value in ([], [[]])
    if type(value) is str:
        return (len(value) <= _LONGEST_MESSAGE and _tells_of_nothing(value, sought)) or None
    if type(value) is not dict or depth > 2:
        return None
    lists = [value[key] for key in _RESULT_LISTS.intersection(value) if type(value[key]) is list]
    if lists and sought:  # whatever else it says of the search
        return all(each in ([], [[]]) for each in lists)
    verdict = None
    for key, item in islice(value.items(), _MOST_KEYS):
        last = (words_of(str(key)[:64]) or ("",))[-1]
        if last in _BESIDE_THE_ANSWER and last not in sought:
            continue
        if type(item) in (list, dict) or (last in _MESSAGE_KEYS and type(item) is str):
            found = _is_nothing(item, sought, depth + 1)
        elif item is None:
            found = (last in _ANSWER_KEYS and bool(sought)) or None
        elif last in _FOUND_KEYS and type(item) is not str:
            found = not item or (False if depth == 0 else None)
        elif type(item) is int and item and depth == 0 and not lists:
            is_aside = last in _REQUEST_SIZES or read_key(key).meaning in _ASIDE
            found = None if is_aside else False
        else:
            found = False if item is True and last not in _SUCCESS_KEYS else None
        if found is False:
            return False
        verdict = verdict or found
    return verdict


def _tells_of_nothing(text: str, sought: tuple[str, ...]) -> bool:
    lower = text.lower().replace("_", " ")
    if not (found := _NOTHING_TEXT.search(lower) or (sought and _DENIAL.match(lower))):
        return False
    about = words_of(lower[found.start() : found.end() + 20])
    return _GOOD_IF_NONE.difference(sought).isdisjoint(about)
