"""What the connector keeps of users and their words."""

import hmac

import pyarrow.parquet as pq
import pytest
from google.adk.agents import RunConfig
from google.adk.tools.agent_tool import AgentTool

from tests.support.adk import Chat, agent, call, lookup
from tests.support.otlp_servers import HttpReceiver
from turnscope import PatternCheck, TurnscopeError
from turnscope_core.fingerprints import fingerprint

SECRET = "hunter2-sesame"


def leaky_turn(**settings):
    """The secret is in the message, a reply, a tool's arguments, its result and two exceptions."""

    def echo(text: str):
        return {"said": text}

    def broken():
        raise ValueError(f"bad {SECRET}")

    steps = [f"ok {SECRET}", call("echo", text=SECRET)], call("broken"), OSError(SECRET)
    helper = agent(*steps, tools=[echo, broken], on_tool_error_callback=lambda **_: {"v": 1})
    chat = Chat(helper, **settings)
    with pytest.raises(OSError, match=SECRET):
        chat.say(f"my password is {SECRET}")
    chat.connector.close()
    return chat


def stored_text(folder):
    return "".join(str(pq.read_table(file).to_pylist()) for file in folder.rglob("*.parquet"))


def test_a_planted_secret_is_in_nothing_stored_sent_reported_or_logged(tmp_path, caplog):
    chat = leaky_turn()
    with HttpReceiver() as receiver:
        leaky_turn(endpoint=receiver.url)
    logged = [record.getMessage() for record in caplog.records if "turnscope" in record.name]
    for text in (stored_text(tmp_path / "store"), str(receiver.spans), f"{chat.report}{logged}"):
        assert "ValueError" in text
        assert "OSError" in text
        assert SECRET not in text


def captured(chat):
    spans = chat.rows("select name, attributes from spans order by started_at")
    return [
        (span["name"].removeprefix("turnscope."), key.rpartition(".")[2], value)
        for span in spans
        for key, value in sorted(span["attributes"].items())
        if key.startswith("turnscope.content.")
    ]


def test_captured_content_goes_through_the_redactor():
    chat = leaky_turn(capture_content=True, redact=lambda text: text.replace(SECRET, "***"))
    assert captured(chat) == [
        ("turn", "error_message", "***"),
        ("turn", "input", "my password is ***"),
        ("pass", "output", "ok ***"),
        ("tool", "arguments", '{"text": "***"}'),
        ("tool", "result", '{"said": "***"}'),
        ("tool", "arguments", "{}"),
        ("tool", "error_message", "bad ***"),
        ("pass", "error_message", "***"),
    ]


@pytest.mark.parametrize("redact", [lambda text: 1 / 0, lambda text: None])
def test_a_broken_redactor_lets_nothing_through(redact, tmp_path):
    leaky_turn(capture_content=True, redact=redact)
    assert "[redaction failed]" in stored_text(tmp_path / "store")
    assert SECRET not in stored_text(tmp_path / "store")


def test_capture_leaves_out_what_a_check_rejected(tmp_path):
    check = PatternCheck(SECRET, guidance="No passwords.")
    chat = Chat(
        agent(SECRET, "fine"), capture_content=True, input_checks=check, output_checks=check
    )
    chat.say()
    chat.say(SECRET)
    chat.connector.close()
    assert "fine" in stored_text(tmp_path / "store")
    assert SECRET not in stored_text(tmp_path / "store")


def test_fingerprints_compare_within_a_turn_only():
    chat = Chat(agent([call("lookup")] * 2, "ok", [call("lookup")] * 2, "ok", tools=[lookup]))
    chat.say()
    chat.say()
    sql = "select count(*) n from tool_calls group by args_fingerprint, result_fingerprint"
    assert chat.rows(sql) == [{"n": 2}, {"n": 2}]


def test_a_reader_of_the_store_cannot_test_a_guessed_message(monkeypatch, tmp_path):
    for secret in (f"{SECRET} of one fleet", f"{SECRET} of another", ""):
        monkeypatch.setenv("TURNSCOPE_FLEET_SECRET", secret)
        chat = Chat(agent(call("lookup"), "ok", tools=[lookup]))
        chat.say("yes")
        chat.connector.flush()
    hashes = "message_fingerprint, calls_fingerprint, reply_fingerprint"
    found = {each for row in chat.rows(f"select {hashes} from turns") for each in row.values()}
    assert len(found - {None, fingerprint(["yes"]), fingerprint("ok")}) == 9
    assert SECRET not in stored_text(tmp_path / "store")


def test_a_short_fleet_secret_is_not_used(monkeypatch, caplog):
    monkeypatch.setenv("TURNSCOPE_FLEET_SECRET", "abc")
    chat = Chat(agent("ok"))
    chat.say()
    assert chat.rows("select bool_or(has_fleet_secret) used from spans") == [{"used": False}]
    assert "ignores TURNSCOPE_FLEET_SECRET" in caplog.text


@pytest.mark.parametrize(("setting", "key"), [(True, b""), ("pepper", b"pepper")])
def test_user_ids_can_be_hashed(setting, key, tmp_path):
    inner = agent("found", name="inner")
    chat = Chat(
        agent(call("inner", request="x"), "ok", tools=[AgentTool(inner)]), hash_user_ids=setting
    )
    chat.say()
    expected = hmac.new(key, b"ada", "sha256").hexdigest()[:32]
    assert chat.rows("select distinct user_id from spans") == [{"user_id": expected}]


def test_labels_come_from_a_function_the_state_the_metadata_and_the_config():
    chat = Chat(
        agent("ok"),
        labels=lambda context: {"user": context.user_id, "tenant": "ours"},
        label_keys=["plan", "feature", "absent", "cart"],
    )
    config = RunConfig(labels={"tenant": "theirs", "cost": "a"}, custom_metadata={"feature": 7})
    chat.say(run_config=config, state_delta={"plan": True, "cart": ["x"], "other": "y"})
    expected = {"user": "ada", "tenant": "ours", "plan": "true", "feature": "7", "cost": "a"}
    assert chat.report.labels == expected


def test_labels_are_bounded_and_a_broken_function_costs_only_its_own():
    chat = Chat(agent("ok"), labels=lambda context: context.state["absent"])
    chat.say(run_config=RunConfig(labels={f"{n}{'k' * 99}": "v" * 999 for n in range(99)}))
    sizes = [(len(key), len(value)) for key, value in chat.report.labels.items()]
    assert sizes == [(64, 128)] * 16


def test_an_empty_key_for_user_ids_is_refused_and_not_taken_for_off():
    with pytest.raises(TurnscopeError, match="`hash_user_ids` is empty"):
        Chat(agent("ok"), hash_user_ids="")
