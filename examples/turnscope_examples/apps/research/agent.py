"""Try: What is known about heat pumps?"""

from collections.abc import Callable
from functools import partial
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.workflow import START, JoinNode, Workflow

from turnscope import GuardedBranch, GuardedConnector, Upstream, quorum
from turnscope_examples.scripted import choose_model

from . import script
from .tools import search_news, search_papers, search_web

RESEARCH = """Search your source once for the user's topic. Then list up to six findings, one a
line, each with its URL. Report only what the results say."""

WRITE = """Write a short briefing from these notes. Keep each finding's URL, point out where the
sources disagree, and end by naming any source that was unavailable.

<web>{web}</web>
<papers>{papers}</papers>
<news>{news}</news>

Unavailable sources: {quorum_missing}"""


def build_app(*, offline: bool = False) -> App:
    def branch(source: str, tool: Callable[..., Any], upstream: Upstream) -> GuardedBranch:
        lines = partial(script.researcher, tool.__name__)
        researcher = LlmAgent(
            name=f"{source}_researcher",
            model=choose_model("gemini-3.5-flash", lines, offline=offline),
            instruction=RESEARCH,
            tools=[tool],
            output_key=source,
        )
        return GuardedBranch(researcher, timeout=45, idle_timeout=20, upstream=upstream)

    search = Upstream("search", max_concurrency=8)
    newswire = Upstream("newswire", failure_threshold=3, reset_after_seconds=300)
    branches = (
        branch("web", search_web, search),
        branch("papers", search_papers, search),
        branch("news", search_news, newswire),
    )
    writer = LlmAgent(
        name="writer",
        model=choose_model("gemini-3.1-pro-preview", script.writer, offline=offline),
        instruction=WRITE,
        before_agent_callback=quorum(branches, minimum=2),
    )
    briefing = Workflow(name="briefing", edges=[(START, branches, JoinNode(name="notes"), writer)])
    return App(name="research", root_agent=briefing)


def build_connector(**options: Any) -> GuardedConnector:
    return GuardedConnector(label_keys=["tenant"], **options)


app = build_connector().attach(build_app())
