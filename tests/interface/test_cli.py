from pathlib import Path

from turnscope.views.diagnosis import diagnosis_text
from turnscope_analysis.doctor import diagnose
from turnscope_analysis.pipeline import open_snapshot
from turnscope_core.settings import TOP_LEVEL_KEYS, Settings
from turnscope_ingest.storage.inbox import Inbox


def test_the_help_gives_each_commands_whole_sentence(cli):
    commands = " ".join(cli("--help").stdout.partition("Commands:")[2].split())
    assert "each dollar went to, and what would save it." in commands
    assert "..." not in commands


def test_a_misspelt_command_gets_a_suggestion(cli):
    result = cli("reprot")
    assert result.exit_code == 2
    assert "Did you mean 'report'?" in result.stderr


def test_doctor_names_a_misspelt_key_in_every_section(cli):
    Path("turnscope.toml").write_text("".join(f"[{key}]\nwrng = 1\n" for key in TOP_LEVEL_KEYS))
    result = cli("doctor", "--store", "traces")
    assert result.exit_code == 1
    assert [key for key in TOP_LEVEL_KEYS if f"[{key}]" not in result.stderr] == []


def test_findings_fit_the_terminal(monkeypatch):
    Inbox("traces").create()
    with open_snapshot("traces", Settings()) as snapshot:
        diagnosis = diagnose(snapshot, 7)
    monkeypatch.setenv("COLUMNS", "50")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert 40 < max(map(len, diagnosis_text(diagnosis).splitlines())) <= 50
