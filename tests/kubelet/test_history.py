"""The rollout tests count Ready pods from a `History`, so its order must be the true one."""

import threading

from tests.support.pods import History
from tests.support.space import Space
from tests.support.waiting import eventually, throughout


def test_a_watch_that_ends_repeats_no_state(cluster, stack, monkeypatch):
    space, watches, send = Space(cluster), [], cluster.open

    def open_for_a_second(method, path, **options):
        if space.name in path:
            watches.append(path)
            path += "&timeoutSeconds=1"
        return send(method, path, **options)

    def names():
        return [state["metadata"]["name"] for state in history.states]

    def create_and_outlast_the_watch(name):
        space.create("Lease", name)
        eventually(lambda: name in names())
        so_far = len(watches)
        eventually(lambda: len(watches) > so_far + 1)

    monkeypatch.setattr(cluster, "open", open_for_a_second)
    history = History(space, "Lease")
    stack.callback(history.close)
    for name in ("c", "b", "a"):
        create_and_outlast_the_watch(name)
    assert names() == ["c", "b", "a"]


def test_it_starts_with_what_is_there_though_nothing_of_that_kind_changes(cluster, stack):
    space = Space(cluster)
    space.create("Role", "quiet")
    space.create("ConfigMap", "later")
    history = History(space, "Role")
    stack.callback(history.close)
    assert [role["metadata"]["name"] for role in history.states] == ["quiet"]


def test_a_late_watch_is_waited_for(cluster, stack, monkeypatch):
    """Or a step of a test would be blamed for the states of the step before."""
    space, is_let_through, send = Space(cluster), threading.Event(), cluster.open

    def open_late(method, path, **options):
        if space.name in path:
            is_let_through.wait()
        return send(method, path, **options)

    monkeypatch.setattr(cluster, "open", open_late)
    history = History(space, "Lease")
    stack.callback(history.close)
    space.create("Lease", "a")
    states = cluster.inside(lambda: history.states)
    throughout(1, lambda: not states.done())
    is_let_through.set()
    assert [state["metadata"]["name"] for state in states.result()] == ["a"]
