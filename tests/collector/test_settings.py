from pathlib import Path

import pytest

from turnscope_core.errors import TurnscopeError
from turnscope_core.settings import Settings


def test_the_store_comes_from_the_flag_then_the_environment_then_the_file(tmp_path, monkeypatch):
    assert Settings.load().store_location() == ".turnscope"
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/own.toml").write_text('store = "traces"')
    settings = Settings.load("etc/own.toml")
    assert settings.store_location() == str(tmp_path / "etc/traces")
    monkeypatch.setenv("TURNSCOPE_STORE", "from-env")
    assert (settings.store_location(), settings.store_location("flag")) == ("from-env", "flag")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(encoding):
    Path("turnscope.toml").write_bytes('store = "s3://b/é"\r\n'.encode(encoding))
    assert Settings.load().store_location() == "s3://b/é"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[price]", "Did you mean `prices`"),
        ("store = ", "not valid TOML"),
        ("store = 3", "`str`"),
        ('store = ""', "no path"),
        (r'store = "C:\traces"', "no path.*single quotes"),
        (r'store = "C:\Users"', "backslashes in single quotes"),
        ('\nstore =\u00a0"a"', "line 2.*non-breaking space"),
        ("# old Mac\rstore = \u201ca\u201d", "line 2.*curly quotes"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(text, message):
    Path("turnscope.toml").write_bytes(text.encode())
    with pytest.raises(TurnscopeError, match=message):
        Settings.load().store_location()


def test_a_named_file_must_exist():
    with pytest.raises(TurnscopeError, match="No such file"):
        Settings.load("absent.toml")
