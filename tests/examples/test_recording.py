import asyncio
import subprocess
import sys
import time
from datetime import UTC, datetime

import pytest

from turnscope_examples.record.clock import run_simulated
from turnscope_ingest.tracefiles import read_spans


def test_sleeps_overlap_and_move_every_clock():
    start = datetime(2026, 1, 1, tzinfo=UTC)

    async def nap():
        before = time.monotonic()
        await asyncio.gather(asyncio.sleep(3600), asyncio.sleep(86_400))
        await asyncio.to_thread(time.sleep, 0.01)
        return time.monotonic() - before, datetime.now(UTC)

    assert run_simulated(nap(), start) == (86_400, datetime(2026, 1, 2, tzinfo=UTC))


@pytest.mark.slow
def test_a_seed_gives_the_same_bytes_whatever_the_environment(tmp_path, monkeypatch):
    def record(folder):
        arguments = ["--hours", "4", "--output", folder]
        subprocess.run([sys.executable, "-m", "turnscope_examples.record", *arguments], check=True)
        return {path.name: path.read_bytes() for path in (tmp_path / folder).iterdir()}

    plain = record("plain")
    monkeypatch.setenv("GOOGLE_API_KEY", "not-a-real-key")
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("TURNSCOPE_ON_LOOP", "stop")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "host.name=laptop")
    (tmp_path / "turnscope.toml").write_text("not TOML")
    assert record("unusual") == plain
    assert len(plain) == 3
    assert sum(map(len, read_spans("plain"))) > 500
