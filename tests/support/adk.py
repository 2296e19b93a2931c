"""Scripted models, and a way to talk to a real ADK Runner. Only the model is not real."""

import asyncio
import inspect
from contextlib import aclosing

import pytest
from google.adk.agents import LlmAgent, SequentialAgent
from google.adk.apps import App
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.adk.version import __version__
from google.adk.workflow import START, Workflow
from google.genai import types

from turnscope import GuardedConnector
from turnscope_agent import faults

ADK_VERSION = tuple(map(int, __version__.split(".")[:2]))
MODEL = "gemini-2.5-flash"


def call(name, **arguments):
    return types.Part(function_call=types.FunctionCall(name=name, args=arguments))


def usage(prompt, output, **more):
    return types.GenerateContentResponseUsageMetadata(
        prompt_token_count=prompt, candidates_token_count=output, **more
    )


def answer_to(call_id, name, **response):
    """The message that resumes a paused call."""
    reply = types.FunctionResponse(id=call_id, name=name, response=response)
    return types.Content(role="user", parts=[types.Part(function_response=reply)])


async def hang(*_):
    await asyncio.Event().wait()


class Script(BaseLlm):
    """Plays its steps in order, and the last one from then on.

    A step is text, a `call(…)`, a list of those, an LlmResponse, an exception to raise, or a
    function of the request that gives one. Input tokens are 100 for each message sent.
    """

    steps: list
    requests: list = []  # noqa: RUF012 (pydantic copies it)

    def __init__(self, *steps, model=MODEL):
        super().__init__(model=model, steps=list(steps))

    async def generate_content_async(self, llm_request, stream=False):
        step = self.steps[min(len(self.requests), len(self.steps) - 1)]
        self.requests.append(llm_request)
        if callable(step):
            step = step(llm_request)
            step = await step if inspect.isawaitable(step) else step
        if isinstance(step, BaseException):
            raise step
        if isinstance(step, LlmResponse):
            yield step.model_copy(deep=True)
            return
        sent = 100 * len(llm_request.contents)
        if stream and isinstance(step, str):
            for word in step.split(" "):
                chunk = types.ModelContent(word if word == step.split(" ")[0] else f" {word}")
                yield LlmResponse(content=chunk, partial=True, usage_metadata=usage(sent, 1))
        parts = [
            types.Part(text=part) if isinstance(part, str) else part.model_copy(deep=True)
            for part in (step if isinstance(step, list) else [step])
        ]
        yield LlmResponse(
            content=types.Content(role="model", parts=parts),
            usage_metadata=usage(sent, 10),
            finish_reason=types.FinishReason.STOP,
        )


def agent(*steps, name="helper", **settings):
    return LlmAgent(name=name, model=Script(*steps), **settings)


def lookup(key: str = "a") -> dict:
    """Look a key up."""
    return {"value": key.upper()}


def texts(events):
    """What the user reads, less streamed chunks."""
    whole = [event for event in events if event.content and not event.partial]
    return [part.text for event in whole for part in event.content.parts or () if part.text]


class Chat:
    """One app under one connector, with its reports. `settings` go to GuardedConnector."""

    def __init__(self, root, *, plugins=(), app=None, attach=True, **settings):
        self.reports = []
        self.app = App(name="shop", root_agent=root, plugins=list(plugins), **(app or {}))
        if attach:
            destination = {} if "endpoint" in settings else {"store": "store"}
            defaults = {"on_turn": self.reports.append, **destination}
            self.connector = GuardedConnector(**defaults | settings)
            self.connector.attach(self.app)
        self.runner = InMemoryRunner(app=self.app)
        self.runner.auto_create_session = True

    @property
    def report(self):
        """Of the only turn."""
        [only] = self.reports
        return only

    def stream(self, message="hello", session="s", **options):
        if isinstance(message, str):
            message = types.Content(role="user", parts=[types.Part(text=message)])
        return self.runner.run_async(
            user_id="ada", session_id=session, new_message=message, **options
        )

    async def ask(self, message="hello", **options):
        async with aclosing(self.stream(message, **options)) as events:
            return [event async for event in events]

    def say(self, message="hello", **options):
        return asyncio.run(self.ask(message, **options))

    def session(self, session="s"):
        service = self.runner.session_service
        return asyncio.run(service.get_session(app_name="shop", user_id="ada", session_id=session))

    def rows(self, sql):
        """From the store, after a flush."""
        from turnscope_analysis.pipeline import open_snapshot
        from turnscope_core.settings import Settings

        assert self.connector.flush()
        with open_snapshot("store", Settings.load()) as snapshot:
            return snapshot.rows(sql, [])


def sequence(*agents, kind=SequentialAgent, name="steps", **settings):
    return kind(name=name, sub_agents=list(agents), **settings)


# ADK runs each of these roots by a different path.
ROOTS = pytest.mark.parametrize(
    "root",
    [lambda a: a, sequence, lambda a: Workflow(name="flow", edges=[(START, a)])],
    ids=["llm", "sequential", "workflow"],
)


def calls_in(events, name):
    return [each for event in events for each in event.get_function_calls() if each.name == name]


@pytest.fixture(autouse=True)
def no_hidden_faults(caplog):
    """The observer logs its own faults and carries on, which must not let a test pass."""
    faults._said.clear()
    yield
    logged = [record.getMessage() for record in caplog.get_records("call")]
    assert not [message for message in logged if "could not record" in message]
