"""turnscope-agent without its extras. `.ci/check-agent-wheel` tries the real installation."""

import sys

import pytest

from turnscope_agent.export import ExportConfig, open_exporter
from turnscope_core.errors import TurnscopeError
from turnscope_core.installation import warn_if_installed_twice


@pytest.fixture
def uninstall(monkeypatch):
    def apply(*libraries):
        for library in libraries:
            monkeypatch.setitem(sys.modules, library, None)
        for user in ("agent.export.to_store", "agent.export.over_grpc", "ingest.storage.objects"):
            monkeypatch.delitem(sys.modules, f"turnscope_{user}", raising=False)

    return apply


@pytest.mark.parametrize(
    ("library", "options", "extra"),
    [
        ("pyarrow", {}, "store"),
        ("obstore", {"store": "s3://bucket/traces"}, "store"),
        ("grpc", {"endpoint": "grpc://localhost:1"}, "grpc"),
    ],
)
def test_set_up_says_what_to_install_or_set(library, options, extra, uninstall):
    uninstall(library)
    with pytest.raises(TurnscopeError, match=rf"pip install .*\[{extra}\].*TURNSCOPE_ENDPOINT"):
        open_exporter(ExportConfig(**options))


@pytest.mark.parametrize("address", ["http://localhost:4317", "unix:///run/otel.sock"])
def test_an_endpoint_of_the_app_that_needs_an_extra_is_a_warning(
    address, uninstall, monkeypatch, caplog
):
    uninstall("grpc", "pyarrow")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", address)
    assert open_exporter(ExportConfig()) is None
    assert "records nothing" in caplog.text


def test_both_distributions_in_one_environment_draw_a_warning(tmp_path, monkeypatch, caplog):
    warn_if_installed_twice()
    assert not caplog.text
    (record := tmp_path / "site/turnscope_agent-9.0.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Name: turnscope-agent\nVersion: 9.0\n")
    monkeypatch.syspath_prepend(record.parent)
    warn_if_installed_twice()
    assert "turnscope-agent 9.0 are both installed" in caplog.text
