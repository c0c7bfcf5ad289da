"""When a new pod counts as one that will not start, and what is shown while it starts."""

import pytest

from truready.operate.crashes import Crashes
from truready.operate.stages import Stages


def pod(exits=0, is_down=False, waiting="", cause="no key", ready=False):
    container = {"name": "main", "exits": exits, "isDown": is_down, "waiting": waiting}
    found = {"name": "a", "revision": "new", "leaving": False, "status": None, "troubles": []}
    return found | {"unsettled": [container], "cause": cause, "ready": ready}


def kubelet(runs_for, crashes=99, **more):
    """Return the pod at each time. It first exits at 0, and kubelet's pauses double."""

    def at(now):
        exited, exits = 0, 1
        while now >= (restart := exited + (exits > 1) * 10 * 2 ** (exits - 2)):
            if exits == crashes or now < restart + runs_for:
                return pod(exits, **more)
            exited, exits = restart + runs_for, exits + 1
        return pod(exits, is_down=True, **more)

    return at


def failure(at, start=0):
    crashes = Crashes()
    found = ((now, crashes.failure([at(now)], now)) for now in range(start, 600))
    return next(((now, text) for now, text in found if text), (None, ""))


@pytest.mark.parametrize("runs_for", [0, 1, 5, 8, 15, 25])
def test_a_crash_loop_fails_within_a_minute_of_the_first_crash(runs_for):
    when, text = failure(kubelet(runs_for))
    assert 40 <= when <= 60
    assert text.startswith("a is in a crash loop")
    assert text.endswith("its log says: no key")


@pytest.mark.parametrize("crashes", [1, 2, 3])
def test_a_controller_that_comes_up_after_all_is_in_no_loop(crashes):
    assert failure(kubelet(1, crashes)) == (None, "")


def test_exits_from_before_the_release_prove_nothing():
    """kubelet's next try is 160 s away, and the release has mended a Secret."""
    assert failure(kubelet(0, crashes=6), start=160) == (None, "")


def test_lost_elections_are_not_the_releases_fault():
    assert failure(kubelet(15, cause="leader election lost")) == (None, "")


@pytest.mark.parametrize(("lasts", "when"), [(600, 40), (35, None)])
def test_an_image_must_be_pulled_within_a_few_tries(lasts, when):
    def at(now):
        reason = "ErrImagePull" if now % 10 else "ImagePullBackOff"
        return pod(waiting=reason if now < lasts else "ContainerCreating", cause="")

    assert failure(at)[0] == when


def shown(*steps, min_ready_seconds=30):
    rollout = {
        "observed": True,
        "failure": "",
        "state": "under way",
        "revision": "new",
        "wanted": 2,
        "minReadySeconds": min_ready_seconds,
    }
    stages = Stages(600)
    lines = (stages.news({"rollout": rollout, "pods": [p]}, text, now) for now, p, text in steps)
    return list(filter(None, lines))


def test_a_healthy_start_shows_only_stages():
    steps = [(0, pod(), "port 9443 is closed"), (9, pod(), "no leader"), (20, pod(ready=True), "a")]
    ready = "1 of 2 new pods are Ready; waiting until they have stayed Ready for minReadySeconds"
    assert shown(*steps) == ["starting the new pods", ready]


def test_min_ready_seconds_is_not_named_where_the_workload_has_none():
    assert shown((0, pod(ready=True), "a"), min_ready_seconds=0) == [
        "1 of 2 new pods are Ready; waiting for the rollout to finish"
    ]


def test_an_obstacle_is_shown_once_if_it_lasts_or_is_a_crash():
    steps = [(now, pod(), f"closed for {now}s") for now in (0, 29, 30, 31)]
    assert shown(*steps) == ["starting the new pods", "closed for 30s"]
    assert shown((0, pod(exits=1), "it has exited")) == ["it has exited"]
