"""Tells the workload of a final failure: by an Event and, on a Deployment, by its condition."""

import logging
from dataclasses import replace
from datetime import UTC, datetime
from http import HTTPStatus

from truready.core import failure_condition
from truready.core.election.record import Standing
from truready.core.failure_condition import DeploymentState
from truready.core.workload import Kind, ReplicaSet
from truready.runtime.jobs import Context, pause
from truready_controller.kube import Json
from truready_controller.kube.errors import ApiError, Refused
from truready_controller.kube.paths import resource_path

log = logging.getLogger("truready")

#: Between two looks at what the watch has brought. They ask the API nothing.
_PERIOD = 1.0
_AFTER_A_REFUSAL = 60.0


class FailureWriter:
    def __init__(self, context: Context) -> None:
        self._api, self._store, self._pod = context.api, context.store, context.pod
        self._workload: Json = {}
        self._rollout: DeploymentState | None = None
        #: The workload's generation for which the Event was sent.
        self._announced: int | None = None
        #: The generation for which the condition was written and at once withdrawn.
        self._shown_briefly: int | None = None
        self._patched_version = ""

    def see(self, kind: Kind, found: Json, sets: list[ReplicaSet]) -> None:
        self._workload = found | {"apiVersion": kind.api_version, "kind": kind.name}
        self._rollout = DeploymentState(found, sets) if kind.name == "Deployment" else None

    async def run(self) -> None:
        while True:
            await self._store.upon(lambda: self._failure or self._is_stale)
            try:
                await self._announce()
                await self._set_condition()
            except Refused as error:
                log.warning("the verdict cannot be put on the workload: %s", error)
                await pause(_AFTER_A_REFUSAL)
            except ApiError:
                pass  # it is still due
            await pause(_PERIOD)

    @property
    def _failure(self) -> str:
        """The message, if this revision has failed for good and is the one that is wanted."""
        handover, rollout = self._store.handover, self._rollout
        if not (handover and handover.is_final and self._workload):
            return ""
        if rollout and rollout.current != self._pod.revision:
            return ""
        return failure_condition.message_for(self._pod.revision, handover.entry.reason)

    @property
    def _is_stale(self) -> bool:
        """Whether the condition is ours, and was to be brief or has been overtaken."""
        handover, rollout = self._store.handover, self._rollout
        if not (handover and rollout and rollout.blamed):
            return False
        if rollout.blamed != rollout.current or rollout.is_shown_briefly:
            return True
        is_failed = handover.entry.standing is Standing.FAILED or not self._store.lease.version
        is_let_through = bool(self._store.verdict.suspended_until)
        return rollout.blamed == self._pod.revision and (is_let_through or not is_failed)

    async def _announce(self) -> None:
        own = self._workload["metadata"]
        if not self._failure or self._announced == own.get("generation", 0):
            return
        self._announced = own.get("generation", 0)
        about = {key: self._workload[key] for key in ("apiVersion", "kind")}
        about |= {key: own[key] for key in ("name", "namespace", "uid")}
        event = {
            # The revision's pods all choose this name, so there is one Event.
            "metadata": {"name": f"{own['name'][:200]}.truready-{own['uid']}-{self._announced}"},
            "involvedObject": about,
            "type": "Warning",
            "reason": failure_condition.EVENT_REASON,
            "message": self._failure,
            "source": {"component": "truready"},
            "count": 1,
            **dict.fromkeys(("firstTimestamp", "lastTimestamp"), _now()),
        }
        try:
            await self._api.request("POST", resource_path("v1", "events", own["namespace"]), event)
        except Refused as error:
            if error.status != HTTPStatus.CONFLICT:
                log.warning("the verdict cannot be recorded as an Event: %s", error)
        except ApiError:
            self._announced = None
            raise

    async def _set_condition(self) -> None:
        rollout, handover = self._rollout, self._store.handover
        if not (rollout and handover):
            return
        own = rollout.deployment["metadata"]
        if own["resourceVersion"] == self._patched_version:
            return
        is_due = not rollout.blamed and self._shown_briefly != own["generation"]
        if self._is_stale:
            await self._patch(rollout.withdrawn())
        elif is_due and self._failure and rollout.may_stall(handover.protected_revisions):
            written = await self._patch(rollout.stalled(self._failure, _now()))
            if written and rollout.is_shown_briefly:
                self._shown_briefly = own["generation"]
                await self._patch(replace(rollout, deployment=written).withdrawn())
        else:
            return
        self._patched_version = own["resourceVersion"]

    async def _patch(self, patch: Json) -> Json | None:
        """Patch the Deployment's status, and return it. Return None if another write came first."""
        own = self._workload["metadata"]
        path = resource_path("apps/v1", "deployments", own["namespace"], f"{own['name']}/status")
        try:
            return await self._api.request("PATCH", path, patch)
        except Refused as error:
            if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
                raise
            return None


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
