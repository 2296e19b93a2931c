"""One turn of a looping agent that a dollar budget stops. The environment says where spans go.

It needs only ADK and the public names of 0.1.0, so any release or distribution can run it.
"""

import asyncio

from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai import types

from turnscope import Budget, GuardedConnector, LengthCheck


class Looping(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        call = types.Part.from_function_call(name="track", args={"page": len(llm_request.contents)})
        yield LlmResponse(
            content=types.Content(role="model", parts=[call]),
            finish_reason="STOP",
            usage_metadata={
                "prompt_token_count": 100_000,
                "candidates_token_count": 4_000,
            },  # $0.04
        )


def track(page: int) -> dict:
    """Lists parcels."""
    return {"next_page": page + 1}


async def main():
    agent = LlmAgent(name="parcels", model=Looping(model="gemini-2.5-flash"), tools=[track])
    with GuardedConnector(
        budget=Budget(max_cost_usd=0.1, max_passes=20),
        input_checks=[LengthCheck(100)],
        on_turn=lambda turn: print(turn.outcome, turn.pass_count, round(turn.cost_usd, 6)),
    ) as connector:
        runner = InMemoryRunner(app=connector.attach(App(name="shop", root_agent=agent)))
        await runner.run_debug("Where is my parcel?", quiet=True)


if __name__ == "__main__":
    asyncio.run(main())
