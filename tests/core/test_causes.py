"""The line of a log that says why a controller failed."""

import json

import pytest

from truready.manifests.fence import fence
from truready.operate.causes import cause_in, last_lines, shown_lines, without_fencing
from truready.operate.traces import is_after

FRAMES = ["goroutine 1 [running]:", *["main.run()", "\t/src/main.go:12 +0x1d"] * 30]


def zap(level, message, **more):
    return json.dumps({"level": level, "msg": message, "stacktrace": "a\nb", **more})


def console(message, **fields):
    return f"2026-01-01T00:00:00Z\tERROR\t{message}\t{json.dumps(fields)}"


UNLISTED = 'failed to list *v1.Secret: secrets is forbidden: User "op" cannot list resource'
UNSYNCED = [
    zap("error", "Failed to watch", error=UNLISTED),
    zap("error", "problem running manager", error="failed to wait for widget caches to sync"),
    zap("error", "error received after stop sequence was engaged", error="leader election lost"),
]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([zap("error", "earlier"), "panic: no plugin", "", *FRAMES], "panic: no plugin"),
        (["fatal error: concurrent map writes", *FRAMES], "fatal error: concurrent map writes"),
        (UNSYNCED, f"a cache cannot sync: {UNLISTED}"),
        (
            [zap("error", "cannot start", error="no key"), zap("info", "bye")],
            "cannot start: no key",
        ),
        ([console("Reconciler error", name="a" * 500, error="no key")], "Reconciler error: no key"),
        ([console("no key", name="a")], '2026-01-01T00:00:00Z ERROR no key {"name": "a"}'),
        (
            [console("Failed to watch", error=UNLISTED), console("caches to sync", error="late")],
            f"a cache cannot sync: {UNLISTED}",
        ),
        (["E1229 13:01:02.123456       1 main.go:35] no key", "I1229 bye"], "no key"),
        (['level=error msg="no key"', "level=info msg=bye"], 'level=error msg="no key"'),
        (["Traceback (most recent call last):", '  File "a"', "KeyError: 1"], "KeyError: 1"),
        (["panic: dial postgres://op:hunter2@db"], "panic: dial postgres://***@db"),
        (["panic: \x1b[2J"], "panic: ?[2J"),
        ([zap("info", "no error here"), "{not JSON", "[1]"], ""),
    ],
)
def test_the_cause(lines, cause):
    assert cause_in(lines) == cause


REFUSALS = [rule["message"] for rule in fence("ns", "lock")[0]["spec"]["validations"][1:]]


@pytest.mark.parametrize("refusal", REFUSALS)
@pytest.mark.parametrize(
    "last",
    [
        zap("error", "Failed to update lease", err="context deadline exceeded"),
        zap("error", "Error retrieving lease lock", err="context deadline exceeded"),
        "E1229 13:01:02.1 1 leaderelection.go:436] error retrieving resource lock ns/a: deadline",
        "E1229 13:01:02.1 1 leaderelection.go:322] Failed to release lock: conflict",
        zap("error", "cannot run the manager", error="leader election lost"),
        zap("fatal", "Lost leader state."),
        "panic: leaderelection lost",
        zap("error", "cannot reconcile", err="the rate limiter gave up: context canceled"),
        zap("error", "error received after stop sequence was engaged", error="server closed"),
    ],
)
def test_what_the_fence_has_caused_is_no_cause(refusal, last):
    own = zap("error", "Failed to watch", error=UNLISTED)
    refused = zap("error", "cannot renew", err=f"forbidden: policy 'a' denied request: {refusal}")
    assert cause_in(without_fencing([own, refused, last])) == f"Failed to watch: {UNLISTED}"
    assert cause_in(without_fencing([refused, last])) == ""
    assert without_fencing([own, last]) == [own, last]


def test_the_lines_that_are_shown_begin_with_a_panics_message():
    assert shown_lines(["starting", "panic: no", *FRAMES], 3) == ["panic: no", *FRAMES[:2]]
    assert shown_lines(list("abcd"), 3) == list("bcd")


USAGE = ["Usage of /manager:", "      --log-level string   one of (INFO|ERROR)", "  -v  or ERROR "]
CONFLICT = (
    "E1229 13:01:02.1 1 leaderelection.go:429] Failed to update lock optimistically: Operation "
    'cannot be fulfilled on leases.coordination.k8s.io "a": the object has been modified'
)
STACK = ["main.run", "\t/src/main.go:12"]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["unknown flag: --a", *USAGE], "unknown flag: --a"),
        (["Error: unknown flag: --a", *USAGE], "Error: unknown flag: --a"),
        (["flag provided but not defined: -a", *USAGE], "flag provided but not defined: -a"),
        (
            [*USAGE, "op: error: unrecognized arguments: -a"],
            "op: error: unrecognized arguments: -a",
        ),
        (["Error: no key", "Usage:", "  op [flags]", "Flags:", *USAGE[1:]], "Error: no key"),
        ([zap("panic", "no plugin"), "panic: (*logrus.Entry) 0xc000", "", *FRAMES], "no plugin"),
        ([zap("error", "no key"), CONFLICT], "no key"),
        (["2026-01-01T00:00:00Z\tERROR\tno key", *STACK], "2026-01-01T00:00:00Z ERROR no key"),
        (["thread 'main' panicked at a.rs:1:2:", "no key", "note: run with a variable"], "no key"),
        (['Exception in thread "main" A', "\tat a.B", "Caused by: no key"], "Caused by: no key"),
        (["Traceback (most recent call last):", '  File "a"', "KeyError: 1"], "KeyError: 1"),
    ],
)
def test_the_cause_of_an_exit(lines, cause):
    assert cause_in(lines, has_exited=True) == cause


@pytest.mark.parametrize(
    ("lines", "last"),
    [
        ([zap("error", "a retry"), "12:00 cannot open db"], ["a retry", "12:00 cannot open db"]),
        ([zap("error", "long ago"), *[zap("info", "busy")] * 40], ["busy"] * 3),
        (
            ["12:00 INFO the level is ERROR", "password=x"],
            ["12:00 INFO the level is ERROR", "password=***"],
        ),
        (
            ["no key", "panic: (*app.Fault) 0xc000", "", *FRAMES],
            ["no key", "panic: (*app.Fault) 0xc000"],
        ),
        ([CONFLICT], [CONFLICT]),
    ],
)
def test_where_no_line_stands_out_the_last_ones_are_given(lines, last):
    assert (cause_in(lines, has_exited=True), last_lines(lines)) == ("", last)


@pytest.mark.parametrize(("second", "is_successors"), [("10.999999999", False), ("11.2", True)])
def test_a_log_that_goes_on_after_the_exit_is_the_next_containers(second, is_successors):
    stamped = ["2026-01-01T12:00:09.5Z starting", f"2026-01-01T12:00:{second}Z waiting"]
    assert is_after(stamped, "2026-01-01T12:00:10Z") == is_successors
