"""Plays a user's side of one session against an app."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from google.adk.events import Event
from google.adk.runners import Runner
from google.genai import types


@dataclass(frozen=True)
class Message:
    text: str
    after: float = 0.0  # seconds that the user takes to write it
    state: Mapping[str, str | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Visit:
    user: str
    tenant: str
    messages: Sequence[Message]
    confirms: bool = True
    confirms_after: float = 0.0  # seconds


async def play(visit: Visit, current_runner: Callable[[], Runner]) -> str:
    """Returns the session's id. The runner is asked for anew, since a release may replace it."""
    first = current_runner()
    session = await first.session_service.create_session(
        app_name=first.app_name, user_id=visit.user, state={"tenant": visit.tenant}
    )

    async def send(part: types.Part, state: Mapping[str, str | None]) -> list[Event]:
        events = current_runner().run_async(
            user_id=visit.user,
            session_id=session.id,
            new_message=types.Content(role="user", parts=[part]),
            state_delta=dict(state) or None,
        )
        return [event async for event in events]

    for message in visit.messages:
        await asyncio.sleep(message.after)
        events = await send(types.Part(text=message.text), message.state)
        for asked in (call for event in events for call in event.get_function_calls()):
            if asked.name == "adk_request_confirmation":
                await asyncio.sleep(visit.confirms_after)
                answer = types.FunctionResponse(
                    id=asked.id, name=asked.name, response={"confirmed": visit.confirms}
                )
                await send(types.Part(function_response=answer), {})
    return session.id
