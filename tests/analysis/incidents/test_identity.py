from datetime import datetime, timedelta

from turnscope_analysis.incidents.identity import Identity, assign_ids


def identity(name, first, last, keys=("cost",), **more):
    hours = (datetime(2026, 3, 2) + timedelta(hours=hour) for hour in (first, last))
    return Identity(name, list(keys), *hours, **more)


def test_a_moved_incident_keeps_its_id_and_one_that_would_take_it_gets_another():
    found = [identity("a", 2, 3), identity("b", 13, 20)]
    ids, kept = assign_ids(found, [identity("a", 14, 15)])
    assert ids["b"] == "a" and ids["a"] not in ("a", "b")
    assert assign_ids(found, kept)[0] == ids


def test_the_later_of_two_merged_incidents_keeps_its_id_and_each_gets_its_own_back():
    apart = [identity("a", 0, 30), identity("b", 60, 61)]
    ids, kept = assign_ids([identity("a", 0, 61)], apart)
    assert ids == {"a": "b"}
    assert assign_ids(apart, kept)[0] == {"a": "a", "b": "b"}


def test_a_lapsed_incident_returns_under_its_id():
    _, kept = assign_ids([], [identity("a", 22, 23)])
    assert assign_ids([identity("next day", 24, 30)], kept)[0] == {"next day": "a"}
    assert assign_ids([identity("later", 50, 51)], kept)[0] == {"later": "later"}


def test_an_incident_is_followed_by_its_trace_only_when_its_names_are_gone():
    published = [identity("a", 0, 0, ["no agent yet", "trace"])]
    renamed, same = identity("b", 0, 0, ["support", "trace"]), published[0]
    assert assign_ids([renamed], published)[0] == {"b": "a"}
    assert assign_ids([renamed, same], published)[0] == {"a": "a", "b": "b"}
