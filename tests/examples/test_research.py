import re

import pytest

from turnscope_examples.apps.research import agent as research
from turnscope_examples.visits import Message

SOURCES = ["web", "papers", "news"]
STATUS_OF = {"error": "error", "hang": "timeout", "escalate": "escalated"}


def metric_query(**faults):
    state = {f"simulate_{source}": faults.get(source) for source in SOURCES}
    return Message("What is known about heat pumps?", state=state)


def cited(reply):
    return list(dict.fromkeys(re.findall(r"https://(\w+)\.example", reply)))


def test_three_sources_are_searched_at_once_and_all_are_cited(talk):
    chat = talk(research, metric_query())
    (report,) = chat.reports
    assert cited(chat.replies[-1]) == SOURCES
    assert "could not reach" not in chat.replies[-1]
    assert (report.outcome, report.pass_count, report.is_degraded) == ("answered", 7, False)
    assert len({branch.started_at for branch in report.branches}) == 1


@pytest.mark.parametrize(("source", "fault"), list(zip(SOURCES, STATUS_OF, strict=True)))
def test_it_answers_from_two_sources_when_one_fails_hangs_or_escalates(talk, source, fault):
    # The healthy turn before it leaves notes in the state, which must not be used again.
    chat = talk(research, metric_query(), metric_query(**{source: fault}))
    assert cited(chat.replies[-1]) == [each for each in SOURCES if each != source]
    assert f"I could not reach {source}" in chat.replies[-1]
    assert chat.session.state[f"status_{source}"] == STATUS_OF[fault]
    assert (chat.reports[-1].outcome, chat.reports[-1].is_degraded) == ("answered", True)


@pytest.mark.parametrize(
    ("web", "news"), [("error", "hang"), ("hang", "escalate"), ("escalate", "error")]
)
def test_it_falls_back_when_two_do_and_recovers_on_the_next_turn(talk, web, news):
    chat = talk(research, metric_query(web=web, news=news), metric_query())
    (fallback,) = [reply for reply in chat.replies if "enough sources" in reply]
    assert "Answered: papers. Unavailable: web, news." in fallback
    assert chat.verdicts(0) == [("quorum", "respond")]
    assert "writer" not in {each.agent for each in chat.reports[0].passes}
    assert cited(chat.replies[-1]) == SOURCES


def test_the_newswire_is_left_alone_after_three_failures(talk):
    chat = talk(research, *[metric_query(news="error")] * 4)
    news = [b.status for report in chat.reports for b in report.branches if b.branch == "news"]
    assert news == ["error", "error", "error", "circuit_open"]
    assert cited(chat.replies[-1]) == ["web", "papers"]
