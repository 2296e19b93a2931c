"""A longer run, or one on another store:

CRASH_KILLS=200 CRASH_SEED=7 CRASH_STORE=s3://bucket/new pytest -s tests/test_crash.py
"""

import os

import pytest

from tests.support.crash import CrashTest


@pytest.mark.slow
def test_sigkill_loses_no_acknowledged_span_repeats_none_and_fails_no_read(tmp_path):
    kills, seed = int(os.environ.get("CRASH_KILLS", "8")), int(os.environ.get("CRASH_SEED", "1"))
    done = CrashTest(os.environ.get("CRASH_STORE", tmp_path / "s"), kills=kills, seed=seed).run()
    print(done)
    assert done["serve kills"] + done["maintain kills"] == kills
    assert done["acknowledged spans"] > 0 and done["reads"] > 1
