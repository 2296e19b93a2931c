"""Three made-up sources.

To make one misbehave, set the session state's `simulate_web`, `simulate_papers` or `simulate_news`
to `error`, `hang` or `escalate`.
"""

import random
from typing import Any

from google.adk.tools.tool_context import ToolContext

from turnscope_examples.scripted import pause

_SENTENCES = (
    "Adoption of {topic} has grown for {n} years in a row, though from a small base.",
    "Costs have fallen by about {n}0 percent, mostly through larger orders and simpler designs.",
    "Of {n}0 pilot projects that were reviewed, half went on to regular use.",
    "Buyers name upkeep and the lack of trained staff as the main obstacles to {topic}.",
    "Rules differ between countries, and a common standard is at least {n} years away.",
    "The evidence on long-term effects is thin, and rests on {n} small studies.",
    "Suppliers of {topic} expect demand to outrun capacity within {n} years.",
    "Independent measurements are less favourable than the makers' own figures.",
)


async def search_web(query: str, tool_context: ToolContext) -> dict[str, Any]:
    """Search public web pages."""
    return await _search("web", query, tool_context)


async def search_papers(query: str, tool_context: ToolContext) -> dict[str, Any]:
    """Search the abstracts of research papers."""
    return await _search("papers", query, tool_context)


async def search_news(query: str, tool_context: ToolContext) -> dict[str, Any]:
    """Search the last year's news."""
    return await _search("news", query, tool_context)


async def _search(source: str, query: str, context: ToolContext) -> dict[str, Any]:
    fault = context.state.get(f"simulate_{source}")
    await pause(3600 if fault == "hang" else 0.8)
    if fault == "error":
        raise ConnectionError(f"The {source} source refused the connection.")
    if fault == "escalate":
        context.actions.escalate = True
        return {"results": [], "notice": "These results need a licence. Ask the librarian."}
    index = random.Random(f"{source} {query}")
    return {
        "results": [
            {
                "url": f"https://{source}.example/{index.randrange(10**6)}",
                "extract": " ".join(
                    sentence.format(topic=query, n=index.randint(2, 7))
                    for sentence in index.sample(_SENTENCES, len(_SENTENCES))
                ),
            }
            for _ in range(index.randint(8, 14))
        ]
    }
