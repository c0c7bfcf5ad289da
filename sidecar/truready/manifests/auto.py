"""`inject --auto` and `draft`: each controller in the input gets a policy of its own."""

import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from truready.core.policy.lease_options import ANY_LEASE
from truready.core.policy.model import Policy
from truready.core.policy.values import OBJECT_NAME
from truready.errors import InputError
from truready.manifests import hooks, rollout
from truready.manifests.draft.cluster_facts import custom_resources
from truready.manifests.draft.drafter import Drafter
from truready.manifests.draft.handover import (
    Choices,
    add_standby,
    replicas_by_others,
    why_no_second_pod,
)
from truready.manifests.draft.policy import Draft
from truready.manifests.draft.servers import may_serve
from truready.manifests.draft.subject import Subject
from truready.manifests.inject.summary import Summary
from truready.manifests.inject.workloads import Injection, Order, Request, chosen_by
from truready.manifests.options import POLICY, Options, annotations_of, choose
from truready.manifests.patch import Patch
from truready.manifests.picking import is_named, label_of, of_kinds
from truready.manifests.pod_facts import is_for_windows
from truready.manifests.text.stream import Manifest, Stream
from truready.manifests.text.tree import ManifestError
from truready.policy.load import Overlay, load_overlay, load_policy
from truready_controller.text import one_line

#: On the host network, each workload gets one of this many pairs of ports.
_FIRST_HOST_PORT, _HOST_PORTS = 15500, 250
_NOTHING = "--policy drops all of its checks"


@dataclass(frozen=True)
class Auto:
    choices: Choices = field(default_factory=Choices)
    #: Objects of the release that are not in the input, and are not to be printed.
    context: Sequence[Stream] = ()
    #: The user has said that the chart has no CRDs beyond those in the input.
    no_crds: bool = False


@dataclass(frozen=True)
class _Drafted:
    stream: Stream
    manifest: Manifest
    draft: Draft
    options: Options


def draft(streams: Sequence[Stream], request: Request, auto: Auto) -> str:
    injection = Injection(streams, request)
    drafter = Drafter(streams, auto.context, request.namespace, auto.choices)
    everything = chosen_by(streams, request.workloads, None)
    # A lone workload is the one that is meant, whatever it looks like.
    names = [label_of(everything[0][1])] if len(everything) == 1 else request.workloads
    found = list(_drafts(streams, request, names, drafter, injection))
    if len(found) != 1:
        labels = [label_of(each.manifest) for each in found] or [label_of(m) for _, m in everything]
        hint = f"; choose one of {', '.join(labels)} with --workload" if labels else ""
        raise InputError(f"the input has {len(found) or 'no'} controllers{hint}")
    warnings = drafter.unmatched()
    if not found[0].draft.checks:
        raise InputError(f"{label_of(found[0].manifest)}: {_NOTHING}")
    load_policy((text := found[0].draft.text()).encode(), "the draft")
    return text + "".join(f"# Warning: {one_line(warning)}\n" for warning in warnings)


def inject(streams: Sequence[Stream], request: Request, auto: Auto) -> Injection:
    injection = Injection(streams, request)
    drafter = Drafter(streams, auto.context, request.namespace, auto.choices)
    found = list(_drafts(streams, request, request.workloads, drafter, injection))
    if found and not (auto.context or auto.no_crds):
        _require_crds(streams, found)
    injection.warnings += drafter.unmatched()
    orders = []
    for each in found:
        if each.draft.checks:
            with each.manifest.blamed():
                orders.append((each.stream, each.manifest, _order(each, auto.choices)))
        elif request.workloads:
            raise InputError(f"{label_of(each.manifest)}: {_NOTHING}")
        else:
            injection.leave(each.manifest, _NOTHING)
    injection.add_all(orders, drafter.bundle)
    overlay = _overlay(request)
    if overlay and not (overlay.workload or request.workloads):
        injection.review_shared_policy()
    if not injection.edits:
        injection.warnings.append("nothing was injected")
    injection.finish()
    return injection


def _require_crds(streams: Sequence[Stream], found: list[_Drafted]) -> None:
    """Refuse an input from which the chart's crds/ seems to be missing.

    Helm keeps crds/ from a post-renderer, and by default from `helm template`.

    It never upgrades them either, so these are the CRDs that most need a gate. Only Helm 4 says
    that it is post-rendering. Otherwise the sign is a custom resource, in an input with no CRD.
    """
    way = "pass `helm show crds CHART` as --crds FILE, or --no-crds if the chart has no crds/"
    if hooks.is_post_rendering(streams):
        raise InputError(f"a post-renderer never sees a chart's crds/; {way}")
    is_helms = any("# Source: " in m.text for stream in streams for m in stream.manifests)
    if not is_helms or of_kinds(streams, ["CustomResourceDefinition"]):
        return
    for each in found:
        if resources := custom_resources(each.draft.subject):
            raise InputError(
                f"{label_of(each.manifest)} may read {resources[0]}, but Helm's output has no "
                f"CRD; add --include-crds to `helm template`, or {way}"
            )


def _overlay(request: Request) -> Overlay | None:
    return None if request.policy is None else load_overlay(request.policy, "the policy")


def _drafts(
    streams: Sequence[Stream],
    request: Request,
    names: Sequence[str],
    drafter: Drafter,
    injection: Injection,
) -> Iterator[_Drafted]:
    given = _overlay(request)
    if given and given.workload:
        chosen_by(streams, (), given.workload)  # it must be there
    # A draft reads the other workloads too, so all are taken back before the first.
    for stream, manifest in [c for c in chosen_by(streams, names, None) if injection.take_back(*c)]:
        with manifest.blamed():
            annotations = annotations_of(manifest.data)
            options = choose(annotations, request.flags)
        overlay = (
            given if given and is_named(manifest, given.workload or label_of(manifest)) else None
        )
        is_meant = bool(names or POLICY in annotations or (overlay and overlay.workload))
        if not overlay and POLICY in annotations:
            overlay = load_overlay(str(annotations[POLICY]).encode(), label_of(manifest))
        entries = overlay.entries if overlay else []
        in_policy = next((str(e["container"]) for e in entries if e.get("container")), None)
        found = drafter.draft(manifest, options.container or in_policy)
        if not (is_meant or found.is_controller):
            injection.leave(
                manifest,
                "nothing shows that it is a controller; if it is one, name it with --workload",
            )
        elif not is_meant and is_for_windows(found.subject.pod):
            injection.leave(manifest, "it runs on Windows")
        else:
            _check_name(manifest)
            drafter.overlay(found, entries)
            yield _Drafted(stream, manifest, found, options)


def _check_name(manifest: Manifest) -> None:
    with manifest.blamed():
        if not re.fullmatch(OBJECT_NAME, manifest.data["metadata"]["name"]):
            raise ManifestError(
                "metadata.name is no DNS name, so Kubernetes would refuse it; use only lower-case "
                "letters, digits, - and ."
            )


def _order(drafted: _Drafted, choices: Choices) -> Order:
    """Make the choices that `inject` alone leaves to the user."""
    found, options, label = drafted.draft, drafted.options, label_of(drafted.manifest)
    text, patch = found.text().encode(), Patch(drafted.manifest.data)
    summary = Summary(
        gaps=[note.gap for note in found.notes if note.gap and not note.is_warning],
        warnings=[note.gap for note in found.notes if note.is_warning and not options.observe],
    )
    if found.subject.pod.get("hostNetwork") and not (options.http_port or options.grpc_port):
        port = _FIRST_HOST_PORT + 2 * (zlib.crc32(label.encode()) % _HOST_PORTS)
        options = options.model_copy(update={"http_port": port, "grpc_port": port + 1})
        summary.remarks.append(f"The sidecar takes the node's ports {port} and {port + 1}")
    policy = load_policy(text, f"the draft for {label}")
    lease = policy.lease
    is_forced = lease and lease.handover == "forced" and not options.observe
    if is_forced and found.election and choices.adds_standby:
        summary.changes += add_standby(patch, found.subject, found.election, choices)
    if lease and not choices.handover and not lease.handover:
        summary.gaps.append("releases are not tried as leader; pass --handover forced to add that")
    may_overlap = not why_no_second_pod(found.subject, found.election)
    elects = (found.election and found.election.is_on) or (lease and lease.lease != ANY_LEASE)
    summary.elects = bool(elects)
    may_work_twice = not (elects or options.observe) and _runs_as_one_writer(found.subject)
    holds_start = may_work_twice and _may_hold_start(found.subject, policy, options)
    replicas = replicas_by_others(found.subject, choices)
    return Order(text, options, patch, summary, may_overlap, may_work_twice, holds_start, replicas)


def _runs_as_one_writer(subject: Subject) -> bool:
    """Whether two of its pods could get in each other's way, and meet only in a rollout.

    A chart with several replicas is made for that. And a webhook writes only objects that it names.
    """
    kind, spec, grants = subject.workload["kind"], subject.workload["spec"], subject.grants
    is_alone = (subject.least_scale or rollout.replicas_of(spec)) == 1
    edits = any(
        grant.verb in ("update", "patch", "delete", "*") and not grant.name
        for grant in grants.granted
        if grant.resource not in ("events", "leases") or grant.role in ("admin", "edit")
    )
    may_edit = edits or bool(grants.missing) or not (grants.granted or may_serve(subject))
    return is_alone and may_edit and not rollout.loses_old_pods(kind, spec)


def _may_hold_start(subject: Subject, policy: Policy, options: Options) -> bool:
    """Return whether the controller's start may wait for its CRDs and rights.

    A controller that installs its own CRDs has to run before they are there.
    """
    crds = "customresourcedefinitions", "apiextensions.k8s.io"
    installs = any(subject.grants.allow(verb, *crds) for verb in ("create", "update", "patch"))
    gates = (check for check in policy.checks if check.on_failure == "gate" and not check.guess)
    has_gate = any(check.kind in ("crd", "access") for check in gates)
    return has_gate and options.mode == "native" and not installs
