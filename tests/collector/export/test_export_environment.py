import copy
import pickle

import pytest

from turnscope_agent.export import ExportConfig, Exporter, is_switched_off
from turnscope_core.errors import TurnscopeError

OTEL = "OTEL_EXPORTER_OTLP_"


@pytest.fixture
def setenv(monkeypatch):
    def apply(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return apply


@pytest.mark.parametrize(
    ("options", "variables", "destination"),
    [
        ({}, {}, "{cwd}/.turnscope"),
        ({"store": "mine"}, {"TURNSCOPE_ENDPOINT": "http://localhost:1"}, "{cwd}/mine"),
        ({}, {"TURNSCOPE_STORE": "env", OTEL + "ENDPOINT": "http://localhost:1"}, "{cwd}/env"),
        (
            {},
            {"TURNSCOPE_STORE": "env", "TURNSCOPE_ENDPOINT": "http://localhost:1"},
            "http://localhost:1/v1/traces",
        ),
        ({}, {OTEL + "ENDPOINT": "http://localhost:1/otlp/"}, "http://localhost:1/otlp/v1/traces"),
        (
            {},
            {
                OTEL + "ENDPOINT": "http://localhost:1",
                OTEL + "TRACES_ENDPOINT": "http://localhost:2/x",
            },
            "http://localhost:2/x",
        ),
        ({}, {OTEL + "ENDPOINT": "localhost:1", OTEL + "PROTOCOL": "grpc"}, "grpcs://localhost:1"),
        (
            {},
            {
                OTEL + "ENDPOINT": "localhost:1",
                OTEL + "PROTOCOL": "grpc",
                OTEL + "INSECURE": "true",
            },
            "grpc://localhost:1",
        ),
        (
            {"endpoint": "http://localhost:1"},
            {OTEL + "PROTOCOL": "grpc"},
            "http://localhost:1/v1/traces",
        ),
        ({"endpoint": "http://localhost:1/v1/traces"}, {}, "http://localhost:1/v1/traces"),
        ({}, {OTEL + "ENDPOINT": "localhost:4317"}, "grpcs://localhost:4317"),
        (
            {},
            {OTEL + "ENDPOINT": "http://localhost:1", OTEL + "PROTOCOL": "GRPC"},
            "grpc://localhost:1",
        ),
        ({"endpoint": "http://localhost:4317"}, {}, "grpc://localhost:4317"),
        ({"endpoint": "https://localhost", "protocol": "grpc"}, {}, "grpcs://localhost"),
        ({"endpoint": "https://me:secret@localhost?key=secret"}, {}, "https://localhost/v1/traces"),
    ],
)
def test_the_destination(options, variables, destination, setenv, tmp_path):
    setenv(variables)
    assert Exporter(ExportConfig(**options)).destination == destination.format(cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_the_settings_file_names_the_store(tmp_path):
    (tmp_path / "turnscope.toml").write_text('store = "from-file"')
    assert Exporter().destination == str(tmp_path / "from-file")


def test_a_bad_section_that_a_store_needs_is_named_at_the_start(tmp_path):
    (tmp_path / "turnscope.toml").write_text("[attributes]\nservise = 'x'")
    with pytest.raises(TurnscopeError, match="servise"):
        Exporter()


@pytest.mark.parametrize(
    ("options", "variables", "fault"),
    [
        ({"store": "a", "endpoint": "http://localhost:1"}, {}, "Keep one"),
        ({"store": "http://localhost:1"}, {}, "Give it as `endpoint`"),
        ({"endpoint": "localhost:4318"}, {}, "`endpoint` is not the address"),
        ({}, {"TURNSCOPE_ENDPOINT": "http://localhost:port"}, "TURNSCOPE_ENDPOINT is not"),
        ({"endpoint": "http://localhost:1", "protocol": "udp"}, {}, "`protocol` is 'udp'"),
        ({"endpoint": "http://localhost:1"}, {"TURNSCOPE_HEADERS": "secret"}, "name=value"),
        ({"endpoint": "http://localhost:1", "headers": {"a": "secret\nb: c"}}, {}, "one line"),
        ({"endpoint": "http://localhost:1", "headers": {"Bearer secret": ""}}, {}, "bad name"),
        ({"endpoint": "http://localhost:1", "certificate": "none.pem"}, {}, "not a file"),
        ({"headers": "secret"}, {}, "must be a dict"),
        ({"credential": "secret"}, {}, "A fixed token goes in `headers`"),
        ({"flush_interval_seconds": 0}, {}, "`flush_interval_seconds` is 0"),
        ({"max_queue_spans": "many"}, {}, "`max_queue_spans`"),
        ({}, {"TURNSCOPE_FLUSH_EACH_TURN": "maybe"}, "true or false"),
    ],
)
def test_a_bad_setting_is_named_at_the_start(options, variables, fault, setenv):
    setenv(variables)
    with pytest.raises(TurnscopeError, match=fault) as raised:
        Exporter(ExportConfig(**options))
    assert "secret" not in str(raised.value)


def test_another_backends_key_is_sent_only_to_that_backend(exporting, receiver, setenv):
    setenv({OTEL + "ENDPOINT": receiver.url, OTEL + "HEADERS": "x-key=their%20key"})
    theirs = exporting()
    setenv({"TURNSCOPE_ENDPOINT": receiver.url, "TURNSCOPE_TOKEN": "ours"})
    ours = exporting()
    for exporter in (theirs, ours):
        exporter.emit()
        exporter.force_flush()
    sent = [
        (each.headers.get("x-key"), each.headers.get("authorization")) for each in receiver.requests
    ]
    assert sent == [("their key", None), (None, "Bearer ours")]


@pytest.mark.parametrize(
    ("variables", "is_off"),
    [({}, False), ({"TURNSCOPE_ENABLED": "0"}, True), ({"OTEL_SDK_DISABLED": "TRUE"}, True)],
)
def test_the_switch(variables, is_off, setenv):
    setenv(variables)
    assert is_switched_off() is is_off


@pytest.mark.parametrize("variable", ["K_SERVICE", "GOOGLE_CLOUD_AGENT_ENGINE_ID"])
def test_a_serverless_platform_flushes_each_turn_and_warns_of_a_local_store(
    variable, setenv, caplog
):
    assert not Exporter().flushes_each_turn
    setenv({variable: "shop"})
    assert Exporter(ExportConfig(endpoint="http://localhost:1")).flushes_each_turn
    assert caplog.text == ""
    assert not Exporter(ExportConfig(flush_each_turn=False)).flushes_each_turn
    assert "discards local files" in caplog.text


def test_a_copy_reads_the_environment_where_it_lands(receiver, setenv):
    original = Exporter(ExportConfig(headers={"x-key": "secret"}))
    setenv({"TURNSCOPE_ENDPOINT": receiver.url})
    for copied in (copy.deepcopy(original), pickle.loads(pickle.dumps(original))):
        assert copied.config == original.config
        assert copied.destination == f"{receiver.url}/v1/traces"
    assert "secret" not in repr(original.config)
