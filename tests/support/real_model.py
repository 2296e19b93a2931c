"""A real language model, SmolLM2, on a llama.cpp server that listens on loopback.

`.ci/install-real-model` installs both. The server takes the likeliest token, so a run repeats, and
it has a real prefix cache. A call takes about ten CPU-seconds. The model is too small to use tools
unaided: real_model.jinja shows it an example with a retry, so its loops are primed.
"""

import os
import re
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "turnscope/real-model")
SERVER = CACHE / "llama.cpp/bin/llama-server"
WEIGHTS = CACHE / "SmolLM2-360M-Instruct.gguf"
NAME = "smol"
MOST_OUTPUT_TOKENS = 48
PATIENCE_SECONDS = 300  # for one step, on a busy machine

_FINISHED_CALL = re.compile(
    r"prompt eval time =.*?/ +(\d+) tokens.*?eval time =.*?/ +(\d+) tokens"
    r".*?stop processing: n_tokens = (\d+)",
    re.DOTALL,
)


class Counts(NamedTuple):
    input_tokens: int
    cached_input_tokens: int
    output_tokens: int


class ModelServer:
    def __init__(self, process, log):
        self._process, self._log = process, log
        self._calls_taken = 0
        self.url = self._wait_for(lambda log: re.search(r"is listening on (http://\S+)", log))[1]

    def model(self):
        """Make a model for an LlmAgent. It serves one event loop."""
        from google.adk.integrations.openai import OpenAILlm
        from openai import AsyncOpenAI, DefaultAsyncHttpxClient

        client = AsyncOpenAI(
            base_url=f"{self.url}/v1",
            api_key="dummy",
            timeout=PATIENCE_SECONDS,
            max_retries=0,
            http_client=DefaultAsyncHttpxClient(trust_env=False),
        )
        return OpenAILlm(model=NAME, client=client, max_tokens=MOST_OUTPUT_TOKENS)

    def take_counts(self):
        """Return the tokens of each call since this was last asked.

        They come from the server's log, which no client and no part of turnscope has handled.
        """
        self._wait_for(lambda log: log.count("processing task") == log.count("stop processing"))
        calls = _FINISHED_CALL.findall(self._log.read_text())[self._calls_taken :]
        self._calls_taken += len(calls)
        return [_counts(*map(int, call)) for call in calls]

    def _wait_for(self, find):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (found := find(log := self._log.read_text())):
            assert self._process.poll() is None and time.monotonic() < deadline, log
            time.sleep(0.2)
        return found


def _counts(evaluated, generated, in_context):
    sent = in_context - (generated - 1)  # the last token is never fed back
    return Counts(sent, sent - evaluated, generated)


def _why_missing():
    note = CACHE / "why-missing.txt"
    return note.read_text().strip() if note.exists() else "Run .ci/install-real-model."


@pytest.fixture(scope="module")
def model_server(tmp_path_factory):
    if not (SERVER.exists() and WEIGHTS.exists()):
        pytest.skip(f"The real model is not installed. {_why_missing()}")
    command = [
        *(SERVER, "--model", WEIGHTS, "--alias", NAME),
        *("--host", "127.0.0.1", "--port", "0", "--offline", "--no-webui"),
        *("--jinja", "--chat-template-file", Path(__file__).with_suffix(".jinja")),
        *("--temp", "0", "--seed", "1", "--ctx-size", "2048", "--parallel", "1"),
        *("--threads", "1", "--no-warmup", "--fit", "off"),
    ]
    log = tmp_path_factory.mktemp("llama") / "log"
    with log.open("w") as file:
        # The environment holds no LLAMA_… settings of the developer's.
        environment = {"HOME": str(log.parent), "MKL_NUM_THREADS": "1"}
        process = subprocess.Popen(command, stdout=file, stderr=file, env=environment)
    try:
        yield ModelServer(process, log)
    finally:
        process.kill()
        process.wait()
