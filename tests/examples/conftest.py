import random
from datetime import UTC, datetime

import pytest
from google.adk.runners import InMemoryRunner

from tests.support.adk import no_hidden_faults, texts  # noqa: F401
from turnscope_examples.record.clock import run_simulated
from turnscope_examples.visits import Message, Visit, play


class Outcome:
    def __init__(self, session, reports):
        self.session, self.reports = session, reports
        self.replies = texts(event for event in session.events if event.author != "user")

    def verdicts(self, turn=-1):
        checks = self.reports[turn].checks
        return [(check.name, check.verdict) for check in checks if check.verdict != "allow"]


@pytest.fixture
def talk():
    """One session with an example, under its own connector unless told otherwise."""

    def run(example, *messages, app=None, connector="own", confirms=True, **options):
        reports = []
        app = app or example.build_app()
        if connector == "own":
            connector = example.build_connector(on_turn=reports.append, **options)
        runner = InMemoryRunner(app=connector.attach(app) if connector else app)
        said = [Message(each) if isinstance(each, str) else each for each in messages]

        async def visit():
            session_id = await play(Visit("ada", "acme", said, confirms), lambda: runner)
            return await runner.session_service.get_session(
                app_name=app.name, user_id="ada", session_id=session_id
            )

        random.seed(0)
        session = run_simulated(visit(), datetime(2026, 11, 1, tzinfo=UTC))
        if connector:
            connector.close()
        return Outcome(session, reports)

    return run
