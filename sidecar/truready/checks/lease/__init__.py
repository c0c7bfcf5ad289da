"""`lease`: whether anybody leads, and whether it is this pod."""

from collections.abc import Iterator, Sequence
from functools import partial

from truready.checks.lease.reading import PodReader
from truready.checks.lease.watch import LeaseWatcher
from truready.checks.lease.writing import LeaseWriter
from truready.core.policy.lease import ANY_LEASE, LeaseOptions
from truready.core.policy.rules import HOME, Rule, Value, both, either, key, matches, text, unset
from truready.runtime.jobs import Context, Job

_LEASES = "leases.coordination.k8s.io"
_PLACE = either(key("namespace"), HOME)
_WRITES = either(key("handover"), key("release"))
_NAMED = matches("^[^*]", text(key("lease")))
_AMONG = key("among")


def _on_the_lease(*verbs: str, when: Value) -> Iterator[Rule]:
    on_leases = partial(Rule, verbs, _LEASES, namespaces=_PLACE)
    yield on_leases(names=[key("lease")], when=both(when, _NAMED))
    yield on_leases(names=_AMONG, when=both(when, unset(_NAMED)))


class LeaseCheck(LeaseOptions):
    """Somebody renews the controller's Lease."""

    rules = (
        *_on_the_lease("list", "watch", when=unset(_WRITES)),
        *_on_the_lease("list", "watch", "patch", when=_WRITES),
        Rule(["get"], "pods", when=_WRITES),  # a pod's name is not known beforehand
        # Nor is a renamed Lease's.
        Rule(["list"], _LEASES, names=_AMONG, namespaces=_PLACE, when=_NAMED),
        Rule(["list"], "pods", when=matches("^forced$", text(key("handover")))),
    )


def jobs(checks: Sequence[LeaseCheck], context: Context) -> Iterator[Job]:
    (check,) = checks
    watcher = LeaseWatcher(check, context)
    yield Job(checks, watcher.run)
    yield Job(checks, watcher.list_others)
    store, reader, writer = context.store, PodReader(check, context), LeaseWriter(check, context)
    if store.handover or store.releases is not None:
        yield Job(checks, reader.read_pod)
        if check.lease == ANY_LEASE:
            yield Job(checks, writer.mark_lease)
    if store.handover:
        yield Job(checks, reader.read_holder)
        yield Job(checks, writer.patch_lease)
    if store.releases is not None:
        yield Job(checks, reader.read_listeners)
        yield Job(checks, writer.release_lease)
