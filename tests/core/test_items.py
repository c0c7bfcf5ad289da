"""What an object's status says, and which changes of it are damage."""

import pytest

from truready.core.judge.existing import damage_to
from truready.core.judge.items import crash_of, object_of, workload_of
from truready.core.judge.setting import counted

METADATA = {"uid": "1", "name": "a", "generation": 2}


def item(*conditions, **status):
    """A condition is its name, with "=False" or "=Unknown" unless it is True."""
    pairs = (text.partition("=") for text in conditions)
    listed = [{"type": name, "status": state or "True"} for name, _, state in pairs]
    return object_of("widgets", {"metadata": METADATA, "status": {"conditions": listed} | status})


@pytest.mark.parametrize(
    ("was", "now", "damage"),
    [
        (item("Synced"), item("Synced=False"), "Synced is False"),
        (item("Active"), item("Active=Unknown"), "Active is Unknown"),
        (item("Ready", "Audited"), item("Ready", "Audited=False"), "Audited is False"),
        (item("Ready"), item("NotReady"), "NotReady"),
        (item("Ready"), item("Ready", "Degraded"), "Degraded"),
        (item("Ready"), item("Ready", "ReconcileError"), "ReconcileError"),
        (item("Ready"), item("Ready=False", "Reconciling"), "Ready is False"),
        (item("Ready"), item(), "Ready is gone"),
        (item("Ready"), item("Available=False"), "Ready is gone"),
        (item("NoErrors"), item("NoErrors=False"), "NoErrors is False"),
        (item("Succeeded=Unknown"), item("Succeeded=False"), "Succeeded is False"),
        (item(phase="Running"), item(phase="Failed"), "phase Failed"),
        (item(state="ready"), item(state="CreateFailed"), "phase CreateFailed"),
        (item(phase=1), item(phase=5, error={"code": "a"}), "status.error"),
        (item("Ready"), item("Available"), ""),
        (item("Ready"), item("Ready", "Audited=False", "Degraded=False"), ""),
        (item("Ready"), item("Ready", "FailoverReady", "ErrorBudgetAvailable"), ""),
        (item("Ready", "Progressing"), item("Ready", "Progressing=False"), ""),
        (item("Ready", "UpdateInProgress"), item("Ready", "UpdateInProgress=False"), ""),
        (item("Running"), item("Running=False", "Succeeded"), ""),
        (item(phase="Running"), item(phase="Upgrading"), ""),
    ],
)
def test_what_is_damage(was, now, damage):
    assert not was.is_broken
    assert damage_to(was, now) == damage


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (item("Ready", "Fallback=False"), (True, False)),
        (item("Ready=False", "Issuing"), (False, True)),
        (item("Ready=Unknown", "Initialized"), (False, False)),
        (item(phase="Pending"), (False, False)),
        (item(phase="Bound"), (True, False)),
        (item(phase=3, stoppedAt="2026-01-01T00:00:00Z"), (True, False)),
        (item("Failed", terminalState="Failed"), (False, True)),
    ],
)
def test_whether_an_object_is_good_or_broken(found, expected):
    assert (found.is_good, found.is_broken) == expected


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (None, (False, None)),
        ("text", (False, None)),
        ({"phase": 0, "observedGeneration": -1}, (False, None)),
        (
            {
                "conditions": [
                    {
                        "type": "Accepted",
                        "status": "Unknown",
                        "lastTransitionTime": "1970-01-01T00:00:00Z",
                    }
                ]
            },
            (False, None),
        ),
        ({"conditions": {"Ready": True}, "observedGeneration": "f00d"}, (True, None)),
        ({"conditions": [1, {"type": []}], "observedGeneration": "2"}, (True, True)),
        (
            {"conditions": [{"type": "", "observedGeneration": 1, "lastTransitionTime": 7}]},
            (True, False),
        ),
        ({"observedGeneration": "9" * 5000, "phase": ["a"], "endTime": "never"}, (True, None)),
    ],
)
def test_a_status_of_any_shape_is_read(status, expected):
    found = object_of("widgets", {"metadata": METADATA, "status": status})
    assert (found.has_status, found.is_observed) == expected


def test_a_change_of_the_status_alone_is_no_change_of_the_spec():
    """Without a status subresource, it raises the generation."""
    one, other, changed = (
        object_of("a", {"metadata": METADATA | {"generation": n}, "data": data, "status": {"n": n}})
        for n, data in enumerate("aab")
    )
    assert one.content == other.content != changed.content


@pytest.mark.parametrize(
    ("kind", "status", "is_settled"),
    [
        ("deployments.apps", {"replicas": 2, "updatedReplicas": 2, "readyReplicas": 2}, True),
        ("deployments.apps", {"replicas": 3, "updatedReplicas": 2, "readyReplicas": 2}, False),
        ("statefulsets.apps", {"replicas": 2, "updatedReplicas": 1, "readyReplicas": 2}, False),
        (
            "daemonsets.apps",
            {"desiredNumberScheduled": 5, "updatedNumberScheduled": 5, "numberReady": 5},
            True,
        ),
        ("jobs.batch", {"active": 1}, False),
        ("jobs.batch", {"conditions": [{"type": "Failed", "status": "True"}]}, True),
    ],
)
def test_when_a_workload_has_settled(kind, status, is_settled):
    found = {
        "metadata": METADATA,
        "spec": {"replicas": 2},
        "status": status | {"observedGeneration": 2},
    }
    assert workload_of(kind, found).is_settled == is_settled


@pytest.mark.parametrize(
    ("container", "crashes"),
    [
        ({"state": {"waiting": {"reason": "ContainerCreating"}}}, False),
        ({"state": {"running": {}}, "restartCount": 1}, False),
        ({"state": {"running": {}}, "restartCount": 9, "ready": True}, False),
        ({"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "restartCount": 1}, True),
        ({"state": {"waiting": {"reason": "ImagePullBackOff"}}}, True),
    ],
)
def test_when_a_pod_crashes(container, crashes):
    pod = {"metadata": {"name": "a"}, "status": {"containerStatuses": [container | {"name": "c"}]}}
    assert bool(crash_of(pod)) == crashes


@pytest.mark.parametrize(
    ("kind", "words"),
    [("bundles.example.com", "1 bundle"), ("policies.a", "1 policy"), ("classes.a", "1 class")],
)
def test_one_object_is_named_in_the_singular(kind, words):
    assert counted(1, kind) == words
