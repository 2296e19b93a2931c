"""Agents are upgraded last, so the connector of 0.1.0 must keep writing to what this code runs."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.receiver import Receiver, clean_environment, query

pytestmark = pytest.mark.slow

RELEASE = "381d264"
ROOT = Path(__file__).parents[2]
APP = ROOT / "tests/support/guarded_app.py"
TURNS = """
    select outcome, pass_count, round(cost_usd, 6), count(*) from turns group by all
"""


@pytest.fixture(scope="module")
def old_code(tmp_path_factory):
    """The variables that put the release's packages ahead of the installed ones."""
    git = ["git", "-C", ROOT]
    if not shutil.which("git") or subprocess.call([*git, "cat-file", "-e", RELEASE]):
        pytest.skip(f"commit {RELEASE} is not in this clone's history")
    folder = tmp_path_factory.mktemp("release")
    archive = folder / "code.zip"
    subprocess.run([*git, "archive", "-o", archive, RELEASE, "collector", "interface"], check=True)
    shutil.unpack_archive(archive, folder)
    (folder / "interface/turnscope").rename(folder / "collector/turnscope")
    variables = {"PYTHONPATH": str(folder / "collector")}
    home = run_python(
        variables, "-c", "import turnscope as t; print(t.GuardedConnector.__module__)"
    )
    assert home.startswith("turnscope_collector.")
    return variables


def run_python(variables, *arguments):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=clean_environment() | variables, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert b"turnscope cannot" not in done.stderr
    return done.stdout.decode()


def test_it_writes_to_a_store_that_this_code_made_and_maintains(old_code, cli):
    store = {"TURNSCOPE_STORE": "store"}
    for turns, code in enumerate([{}, old_code, old_code], 1):
        run_python(code | store, APP)
        assert cli("maintain", "--store", "store").exit_code == 0
        assert query("store", TURNS) == [("stopped", 3, 0.12, turns)]


def test_it_exports_to_this_receiver_over_http_and_grpc(old_code, tmp_path):
    with Receiver(tmp_path / "store") as receiver:
        for endpoint in (receiver.url, f"grpc://{receiver.grpc_target}"):
            run_python(old_code | {"TURNSCOPE_ENDPOINT": endpoint}, APP)
    assert query(tmp_path / "store", TURNS) == [("stopped", 3, 0.12, 2)]
