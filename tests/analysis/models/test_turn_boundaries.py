"""A turn is not a trace, and it shows before its root span arrives."""

from datetime import UTC, datetime

from tests.support.traces import ADK, Trace, tables
from tests.support.workers import Worker
from turnscope_core.settings import Settings

SAME = [("get_order", {"id": 1}, "late")]


def now():
    return datetime.now(UTC).replace(tzinfo=None, microsecond=0)


def test_a_running_turn_shows_its_loop_and_keeps_its_id():
    trace = Trace(now())
    trace.adk_turn([SAME, SAME, SAME, []])
    (finished,) = tables(trace).rows("select turn_id, outcome from turns")
    running = tables(trace.without("invoke_"))
    assert running.rows(
        "select turn_id, outcome, is_runaway, pass_count, duration_ms, agent from turns"
    ) == [(finished[0], "running", True, 4, None, "support")]
    assert running.rows("select is_terminal from passes where pass_index = 4") == [(None,)]


def test_a_turn_whose_root_never_came_is_unknown_unless_its_last_call_failed():
    lost, failed = Trace(), Trace()
    lost.adk_turn([SAME, []])
    failed.model(0, 10, parent=failed.new_id(), error="RateLimitError: slow down")
    assert tables(lost.without("invoke_workflow"), failed).rows(
        "select outcome, pass_count, error_type from turns order by outcome"
    ) == [("failed", 1, "RateLimitError"), ("unknown", 2, None)]


def test_turns_under_a_caller_that_never_exports_are_each_reported():
    trace = Trace()
    caller = trace.new_id()
    trace.adk_turn([SAME, []], parent=caller)
    trace.adk_turn([[]], parent=caller, start=500)
    assert tables(trace).rows("select outcome, pass_count from turns order by started_at") == [
        ("answered", 2),
        ("answered", 1),
    ]


def test_turns_that_crashed_hours_apart_are_not_one_turn():
    worker = Worker().crash("ada", 0).crash("ada", 60_000).crash("bob", 7_200_000)
    assert tables(worker).rows("select session_id, pass_count from turns order by 1") == [
        ("ada-chat", 2),
        ("bob-chat", 1),
    ]


def test_a_lost_span_in_the_middle_splits_no_turn():
    trace = Trace()
    trace.adk_turn([SAME, []])
    assert tables(trace.without("invoke_agent")).rows(
        "select outcome, pass_count, tool_call_count from turns"
    ) == [("answered", 2, 1)]


def test_an_agent_tools_finished_run_is_part_of_the_turn_that_still_runs():
    trace = Trace()
    trace.model(0, 10, {"gen_ai.conversation.id": "outer"}, parent=trace.new_id(), scope=ADK)
    trace.adk_turn([SAME, []], start=20, session="inner", parent=trace.new_id())
    assert tables(trace).rows("select session_id, pass_count, is_open from turns") == [
        ("outer", 3, True)
    ]


def test_turns_side_by_side_in_one_batch_job_stay_apart_while_some_run():
    trace = Trace()
    job = trace.new_id()
    for session in ("a", "b"):
        trace.model(0, 10, {"gen_ai.conversation.id": session}, parent=trace.new_id(), scope=ADK)
    for session in ("c", "d"):
        trace.adk_turn([SAME, []], start=5, session=session, parent=job)
    assert tables(trace).rows("select session_id, pass_count, is_open from turns order by 1") == [
        ("a", 1, True),
        ("b", 1, True),
        ("c", 2, False),
        ("d", 2, False),
    ]


def test_a_gateways_agent_span_is_no_turn_but_an_adk_run_without_calls_is():
    gateway, idle = Trace(), Trace(service="idle")
    gateway.agent(0, 500, "gateway")
    gateway.adk_turn([[]], start=10, parent=gateway.new_id())
    idle.adk_turn([])
    assert tables(gateway, idle).rows(
        "select service, agent, pass_count, cost_usd is null from turns order by 1"
    ) == [("idle", "support", 0, True), ("shop", "support", 1, False)]


def test_graph_nodes_named_agent_do_not_each_make_a_turn():
    trace = Trace()
    kind = "openinference.span.kind"
    graph = trace.span("LangGraph", 0, 100, {kind: "CHAIN"})

    def node(name, start, its_kind):
        attributes = {kind: its_kind, "metadata": {"langgraph_node": name}}
        return trace.span(name, start, start + 20, attributes, parent=graph)

    trace.span("ChatOpenAI", 2, 19, {kind: "LLM"}, parent=node("agent", 1, "AGENT"))
    trace.span("search", 31, 40, {kind: "TOOL"}, parent=node("tools", 30, "CHAIN"))
    trace.span("ChatOpenAI", 61, 70, {kind: "LLM"}, parent=node("agent", 60, "AGENT"))
    assert tables(trace).rows(
        "select pass_count, tool_call_count, terminal_rate, outcome from turns"
    ) == [(2, 1, 0.5, "answered")]


def test_spans_whose_parents_form_a_cycle_spoil_no_other_turn():
    trace = Trace()
    first, second = trace.new_id(), trace.new_id()
    trace.span("a", 0, 1, parent=second, spanId=first)
    trace.span("b", 0, 1, parent=first, spanId=second)
    trace.adk_turn([[]])
    assert tables(trace).rows("select pass_count from turns") == [(1,)]


def test_the_apps_own_spans_and_the_settings_name_a_turn():
    resource = {"faas.name": "desk", "faas.version": "desk-7", "k8s.namespace.name": "prod"}
    trace = Trace(service="unknown_service:python", resource=resource | {"team": "care"})
    request = trace.span("POST", 0, 900, {"user.id": "u7", "app.tenant": "acme"})
    step = trace.span("route", 1, 800, {"turnscope.label.feature": "chat"}, parent=request)
    trace.adk_turn([[]], start=5, parent=step)
    mapping = {"environment": "k8s.namespace.name", "labels": {"tenant": "app.tenant", "t": "team"}}
    assert tables(trace, settings=Settings({"attributes": mapping})).rows(
        "select service, release, environment, user_id, session_id, labels from turns"
    ) == [
        ("desk", "desk-7", "prod", "u7", "s1", {"tenant": "acme", "feature": "chat", "t": "care"})
    ]


def test_a_handover_to_another_graph_is_no_error():
    trace = Trace()
    raised = [("exception", {"exception.type": "langgraph.errors.ParentCommand"})]
    handover = {"error": "Command(goto='b')", "events": raised}
    first = trace.agent(1, 50, parent=trace.agent(0, 99, "graph"), **handover)
    trace.model(2, 20, parent=first)
    trace.tool(21, 30, "transfer", parent=first, **handover)
    assert tables(trace).rows("select outcome, failed_tool_calls, error_type from turns") == [
        ("unknown", 0, None)
    ]
