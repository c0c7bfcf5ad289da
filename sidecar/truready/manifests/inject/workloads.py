"""`inject` and `uninject`, over whole files of manifests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from truready.core.policy.lease_options import ANY_LEASE
from truready.core.policy.model import Policy
from truready.errors import InputError
from truready.manifests import config, hooks, rollout, shape
from truready.manifests.draft.bundle import Bundle
from truready.manifests.draft.grants import grants_of, has_own_writer
from truready.manifests.draft.servers import may_serve
from truready.manifests.draft.subject import Subject
from truready.manifests.inject import canaries, companions, trial_cost, undo
from truready.manifests.inject.plan import Plan, has_sidecar, plan
from truready.manifests.inject.summary import Summary
from truready.manifests.options import POLICY, Options, annotations_of, choose
from truready.manifests.patch import Edit, Json, Patch
from truready.manifests.picking import is_named, label_of, pick
from truready.manifests.pod_facts import account_of
from truready.manifests.text.stream import Manifest, Stream
from truready.manifests.text.tree import ManifestError
from truready.policy.load import load_policy
from truready_controller.text import one_line

_TEMPLATE = ("spec", "template")


@dataclass(frozen=True)
class Request:
    #: With none, only workloads that carry one as an annotation are injected.
    policy: bytes | None = None
    workloads: Sequence[str] = ()
    namespace: str | None = None
    flags: Mapping[str, Any] = field(default_factory=dict)
    #: The output is patches that are saved, and then applied to later charts too.
    is_saved: bool = False
    #: The caller is `truready helm`, which sets the rollout's timeout and keeps old config.
    is_managed: bool = False
    #: The checks that --canary adds.
    canaries: Sequence[Json] = ()


@dataclass(frozen=True)
class Order:
    """What one workload is to get."""

    policy: bytes
    options: Options
    #: The edits outside its pod template.
    patch: Patch
    summary: Summary = field(default_factory=Summary)
    #: Whether one more pod is known to be safe. By default it is, if the policy names a Lease.
    may_overlap: bool | None = None
    #: No election keeps an old pod and a new one from working at once, so they must not for long.
    may_work_twice: bool = False
    #: The controller's container is not started while a CRD or a right is missing.
    holds_start: bool = False
    #: How many pods it will have, if somebody else sets that.
    replicas: int | None = None


class Injection:
    """Edits the streams, and remembers how."""

    def __init__(self, streams: Sequence[Stream], request: Request) -> None:
        self._streams, self._request = streams, request
        self._bundle = Bundle((m for s in streams for m in s.manifests), request.namespace)
        self._earlier: dict[str, str] = {}
        #: The workloads that try their releases on a named Lease, by its namespace and name.
        self._trials: dict[tuple[str, str], list[str]] = {}
        #: One for each workload.
        self.lines: list[str] = []
        #: What the user must act on.
        self.warnings: list[str] = []
        #: Each workload as it was, and its edits.
        self.edits: list[tuple[Json, list[Edit]]] = []
        self.objects: list[Json] = []
        self._copies: list[Json] = []
        #: The timeout that the longest trial needs.
        self.seconds = 0

    @property
    def namespace(self) -> str | None:
        """The namespace of the workloads that name none."""
        return self._request.namespace

    def take_back(self, stream: Stream, manifest: Manifest) -> bool:
        """Undo an earlier injection. Return False if it has a sidecar that is not from `inject`."""
        with manifest.blamed():
            shape.check_pod(manifest.data)
            if record := _take_back(stream, manifest):
                self._earlier[manifest.place] = record.get("namespace", "")
            if has_own := has_sidecar(manifest.data["spec"]["template"]):
                self.leave(manifest, "it has a truready container of its own")
        return not has_own

    def leave(self, manifest: Manifest, cause: str) -> None:
        self.lines.append(one_line(f"{label_of(manifest)}: left as it is, since {cause}."))

    def add_all(self, orders: Sequence[tuple[Stream, Manifest, Order]], bundle: Bundle) -> None:
        """Inject each of these workloads.

        `bundle` has the release's CRDs and Roles, which show whose a canary is.
        """
        policies = {}
        if self._request.canaries and orders:
            candidates = {
                label_of(manifest): _candidate(manifest, order, bundle)
                for _, manifest, order in orders
            }
            policies = canaries.with_canaries(candidates, self._request.canaries, bundle)
        for stream, manifest, order in orders:
            with manifest.blamed():
                policy = policies.get(label_of(manifest), order.policy)
                self._add(stream, manifest, replace(order, policy=policy))

    def _add(self, stream: Stream, manifest: Manifest, order: Order) -> None:
        workload, options, label = manifest.data, order.options, label_of(manifest)
        template, summary = workload["spec"]["template"], order.summary
        namespace = workload["metadata"].get("namespace") or self._request.namespace
        namespace = namespace or self._earlier.get(manifest.place)
        name = account_of(template["spec"])
        account = self._bundle.read_one("ServiceAccount", name, namespace, dict)
        try:
            find = partial(self._config_map, namespace)
            planned = plan(
                template, order.policy, options, account, find, holds_start=order.holds_start
            )
        except InputError as error:
            raise ManifestError(str(error)) from error
        if not namespace:
            raise ManifestError("it names no namespace, which its Role needs; pass --namespace")
        summary.warnings += planned.warnings
        summary.gaps += planned.gaps
        if order.holds_start:
            summary.remarks.append(
                "A new controller starts only once its CRDs and rights are there"
            )
        self._arrange_config(template, order, planned, namespace)
        if not options.observe:
            self._arrange_rollout(workload, order, planned.policy)
        if (lease := planned.policy.lease) and lease.handover and lease.lease != ANY_LEASE:
            self._trials.setdefault((lease.namespace or namespace, lease.lease), []).append(label)
        has_timeout, self.seconds = (
            self._request.is_managed,
            max(self.seconds, 60 * summary.minutes),
        )
        line = summary.line(planned.policy, observe=options.observe, has_timeout=has_timeout)
        self.lines.append(f"{one_line(label)}: {line}")
        self.warnings += [f"{label}: {text}" for text in summary.warnings]
        edits = [*order.patch.edits, *(edit.under(_TEMPLATE) for edit in planned.patch.edits)]
        self.edits.append((workload, edits))
        notes = {"namespace": namespace, "observe": options.observe}
        manifest.rewrite(undo.apply(manifest.text, workload, edits, notes, stream.newline))

    def review_shared_policy(self) -> None:
        """Refuse or warn if one policy goes into several workloads.

        For a policy that does not say which workload it is for.
        """
        way = "if it is meant for one, pass --workload, or set `workload` in it"
        for (_, lease), labels in self._trials.items():
            if len(labels) > 1:
                raise InputError(
                    f"the policy would give {' and '.join(labels)} trials on one Lease, {lease}, "
                    f"so each would stop the other's leader; {way}"
                )
        if len(self.edits) > 1:
            names = ", ".join(workload["metadata"]["name"] for workload, _ in self.edits)
            self.warnings.append(
                f"one policy goes into {len(self.edits)} workloads ({names}); {way}"
            )

    def _arrange_rollout(self, workload: Json, order: Order, policy: Policy) -> None:
        kind, spec = workload["kind"], order.patch.result["spec"]
        summary, lease = order.summary, policy.lease
        if lease:
            rollout.refuse_deadlock(kind, spec, lease)
        if loss := rollout.loses_old_pods(kind, spec):
            gap = f"nothing stops a bad release: {loss.reason}"
            may_overlap = order.may_overlap
            if may_overlap or (may_overlap is None and lease and lease.lease != ANY_LEASE):
                gap += f"; {loss.fix}"
                if lease and lease.require == "leader":
                    gap += ", and use `require: any`"
            summary.gaps[:] = [gap]  # it makes the others moot
        else:
            has_trial = bool(lease and lease.handover)
            is_chosen = "min_ready_seconds" in order.options.model_fields_set
            if has_trial or is_chosen or not order.may_work_twice:
                seconds = order.options.min_ready_seconds
                waits = rollout.outlast_kubelet_restart(order.patch, seconds)
                summary.changes += waits
                # Without a trial, a bad release's pods would serve a larger share of the calls.
                # Saved output must also fit a later chart that has the strategy Recreate.
                if waits and has_trial and not self._request.is_saved:
                    summary.changes += rollout.start_together(order.patch, workload["spec"])
            if order.may_work_twice:
                summary.gaps.append(_overlap(order, policy))
        if lease and lease.handover:
            serves = any(check.kind == "tls" for check in policy.checks) or may_serve(
                Subject(self._bundle, workload, None)
            )
            scaled = spec if order.replicas is None else spec | {"replicas": order.replicas}
            trial_cost.describe(summary, scaled, policy, serves=serves)

    def _config_map(self, namespace: str | None, name: str) -> Json | None:
        return self._bundle.read_one("ConfigMap", name, namespace, dict)

    def _arrange_config(self, template: Json, order: Order, planned: Plan, namespace: str) -> None:
        find = partial(self._config_map, namespace)
        names = [
            name
            for name in config.config_maps_of(template["spec"])
            if not self._is_meant_to_change(name, find(name))
        ]
        if not order.options.freezes_config(planned.policy):
            cause = (
                "--live-config says so" if order.options.config else "--freeze-config is not set"
            )
            live = dict.fromkeys(filter(find, names), cause)
        elif self._request.is_saved:
            live = dict.fromkeys(filter(find, names), "a saved copy would go stale")
        else:
            frozen = config.freeze(planned.patch, names, namespace, find)
            live = frozen.live
            if hooks.is_post_rendering(self._streams) and not self._request.is_managed:
                for copy in frozen.copies.values():
                    copy["metadata"]["annotations"] |= config.KEPT_BY_HELM_4
            self._copies += frozen.copies.values()
            if listed := ", ".join(frozen.copies):
                order.summary.remarks.append(f"Each revision reads its own copy of {listed}")
        for cause in dict.fromkeys(live.values()):
            listed = ", ".join(name for name in live if live[name] == cause)
            order.summary.gaps.append(
                f"the ConfigMap {listed} is shared by all revisions, since {cause}"
            )

    def _is_meant_to_change(self, name: str, config_map: Json | None) -> bool:
        """Whether a running pod is meant to see changes that are no part of a release."""
        if config_map is None:
            return name == "kube-root-ca.crt"
        return config.is_changed_at_run_time(config_map) or has_own_writer(self._bundle, name)

    def finish(self) -> None:
        if self.edits or self._earlier:
            self.objects = companions.renew(self._streams, self._copies)


def _candidate(manifest: Manifest, order: Order, bundle: Bundle) -> canaries.Candidate:
    with manifest.blamed():
        namespace = manifest.data["metadata"].get("namespace") or bundle.namespace
        account = account_of(manifest.data["spec"]["template"]["spec"])
        return canaries.Candidate(order.policy, grants_of(bundle, account, namespace))


def _overlap(order: Order, policy: Policy) -> str:
    """Say for how long an old pod and a new one both work."""
    seconds = int(order.patch.result["spec"].get("minReadySeconds") or 0)
    cause = "if the controller does not elect a leader" if policy.lease else "with no election"
    until = f"has been Ready for {seconds}s" if seconds else "is Ready"
    held = (
        "a check keeps it NotReady"
        if not order.holds_start
        else "a check of its ports keeps it NotReady"
    )
    can_hold = any(
        check.on_failure != "warn" and not (check.guess or check.kind == "lease")
        for check in policy.checks
        if not (order.holds_start and check.kind in ("crd", "access"))
    )
    longer = f", and that lasts for as long as {held}" if can_hold else ""
    return f"{cause}, a new pod works beside the old one until it {until}{longer}"


def inject(streams: Sequence[Stream], request: Request) -> Injection:
    named = None if request.policy is None else load_policy(request.policy, "the policy").workload
    chosen = chosen_by(streams, request.workloads, named)
    if request.policy is not None and not chosen:
        raise InputError("the input has no Deployment, StatefulSet, DaemonSet or Rollout")
    injection, orders = Injection(streams, request), []
    for stream, manifest in chosen:
        with manifest.blamed():
            annotations = annotations_of(manifest.data)
            is_wanted = request.policy is not None or POLICY in annotations
            if is_wanted and injection.take_back(stream, manifest):
                text = request.policy or str(annotations[POLICY]).encode()
                options = choose(annotations, request.flags)
                orders.append((stream, manifest, Order(text, options, Patch(manifest.data))))
    injection.add_all(orders, Bundle((m for s in streams for m in s.manifests), request.namespace))
    if request.policy is not None and not request.workloads:
        injection.review_shared_policy()
    if not (injection.edits or injection.lines):
        fix = f"pass --auto or --policy, or annotate a workload with {POLICY}"
        injection.warnings.append(f"nothing was injected: {fix}")
    injection.finish()
    return injection


def chosen_by(
    streams: Sequence[Stream], names: Sequence[str], policys: str | None
) -> list[tuple[Stream, Manifest]]:
    """Return the workloads that --workload and the policy's own `workload` allow."""
    chosen = pick(streams, names or ([policys] if policys else []))
    for _, manifest in chosen:
        if policys and not is_named(manifest, policys):
            raise InputError(f"the policy is for {policys}, and not for {label_of(manifest)}")
    return chosen


def uninject(streams: Sequence[Stream], names: Sequence[str]) -> None:
    for stream, manifest in pick(streams, names):
        with manifest.blamed():
            if undo.record_of(manifest.data):
                shape.check_pod(manifest.data)
            _take_back(stream, manifest)
    companions.renew(streams)


def _take_back(stream: Stream, manifest: Manifest) -> Json:
    if record := undo.record_of(manifest.data):
        manifest.rewrite(undo.take_back(manifest.text, record, stream.newline))
    return record or {}
