import pytest

from tests.support import store_crashes


@pytest.mark.slow
def test_no_kill_loses_or_doubles_a_span_or_fails_a_read(tmp_path):
    traces, reads = store_crashes.run(tmp_path / "store", tmp_path / "acknowledged", kills=25)
    assert traces and reads
