"""One turn through ADK's own API server, which sets up telemetry from the OTEL variables."""

import json
from pathlib import Path

from fastapi.testclient import TestClient
from google.adk.cli.fast_api import get_fast_api_app

AGENT = '''
from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, LlmResponse
from google.genai import types


class Scripted(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        call = types.Part.from_function_call(name="track", args={"parcel": "A1"})
        part = call if len(llm_request.contents) == 1 else types.Part(text="It comes tomorrow.")
        yield LlmResponse(
            content=types.Content(role="model", parts=[part]),
            finish_reason="STOP",
            usage_metadata={"prompt_token_count": 100, "candidates_token_count": 10},
        )


def track(parcel: str) -> dict:
    """Says where a parcel is."""
    return {"days": 1}


root_agent = LlmAgent(name="parcels", model=Scripted(model="gemini-2.5-flash"), tools=[track])
'''

if __name__ == "__main__":
    Path("agents/parcels").mkdir(parents=True)
    Path("agents/parcels/agent.py").write_text(AGENT)
    app = get_fast_api_app(agents_dir="agents", web=False, session_service_uri="memory://")
    with TestClient(app, base_url="http://localhost") as client:
        session = client.post("/apps/parcels/users/u/sessions").json()["id"]
        message = {"role": "user", "parts": [{"text": "Where is A1?"}]}
        run = {"appName": "parcels", "userId": "u", "sessionId": session, "newMessage": message}
        print(json.dumps(client.post("/run", json=run).json()[-1]["content"]["parts"][0]))
