"""`truready run`: starts the servers and the checks, owns their tasks, and stops them."""

import asyncio
import contextlib
import gc
import logging
import resource
import signal
import time
from collections import Counter
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING

from truready.checks import jobs_for
from truready.core.evaluator import Evaluator
from truready.core.policy.model import Policy
from truready.errors import InputError
from truready.runtime import judging, workload
from truready.runtime.jobs import Context, Job
from truready.runtime.state_file import StateFile, owner_of
from truready.runtime.store import Store
from truready.runtime.switch import Switch
from truready.runtime.unusable import Unusable, in_place_of_policy
from truready.serve.grpc_port import serve_grpc
from truready.serve.http import handler, serve_http
from truready.settings import Settings
from truready_controller.kube.errors import CredentialsError

if TYPE_CHECKING:
    from truready.kube.sidecar_api import SidecarApi

log = logging.getLogger("truready")


async def run(policy: Policy, settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT."""
    try:
        await _serve(policy, settings)
    except _NoCluster as error:
        if not settings.observe:
            raise
        await _serve(in_place_of_policy(error), settings)


class _NoCluster(InputError):
    pass


async def _serve(policy: Policy, settings: Settings) -> None:
    # Idle connections to the gRPC port must not use up the files that probes need.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with contextlib.AsyncExitStack() as stack:
        api, answers = None, Counter[str]()
        if not settings.pod.namespace and (api := await _connect(policy, settings, stack)):
            settings = replace(settings, pod=replace(settings.pod, namespace=api.namespace))
        state = StateFile(settings.state_dir, owner_of(policy, settings.pod))
        kept = state.contents.checkpoint
        now = time.monotonic()
        evaluator = Evaluator(policy, settings.pod, now, observe=settings.observe, kept=kept)
        store = Store(evaluator, state)
        own_jobs = []
        if settings.suspend_dir:
            switch = Switch(settings.suspend_dir, settings.pod, store)
            switch.look()
            own_jobs.append(Job([], switch.run))
        await stack.enter_async_context(
            serve_http(handler(store, policy, settings, answers), settings.http)
        )
        # kubelet is answered, with "not checked yet", while the slow imports load.
        if settings.pod.namespace and (api := api or await _connect(policy, settings, stack)):
            api.answers = answers
        if settings.grpc:
            has_phases = any(check.phase_name for check in policy.checks)
            await stack.enter_async_context(serve_grpc(store, settings.grpc, at_once=has_phases))
        stack.callback(store.close)
        log.info(
            "%s the policy, with HTTP on %s and gRPC %s",
            "only observing" if settings.observe else "enforcing",
            settings.http,
            f"on {settings.grpc}" if settings.grpc else "off",
        )
        context = Context(store, settings.pod, settings.controller, api)
        async with asyncio.TaskGroup() as group:
            if api and settings.pod.uid:
                from truready.serve.events import Recorder

                own_jobs.append(Job([], Recorder(api, store, settings.pod).run))
            own_jobs += [*workload.jobs(policy, context), *judging.jobs(policy, context)]
            jobs = [*jobs_for(policy, context), *own_jobs]
            tasks = [group.create_task(job.keep_running(store)) for job in jobs]
            store.post(*(check.finding for check in policy.of(Unusable)))
            gc.freeze()  # a full collection need not walk the imported modules
            await stop.wait()
            log.info("stopping")
            await store.stop()
            for task in tasks:
                task.cancel()


async def _connect(
    policy: Policy, settings: Settings, stack: contextlib.AsyncExitStack
) -> "SidecarApi | None":
    """Connect to the API, if there is a need for it.

    The checks may need the API. Events, which a pod's UID asks for, can do without.
    """
    if not (policy.needs_api or settings.pod.uid):
        return None
    client = await asyncio.to_thread(import_module, "truready.kube.sidecar_api")
    try:
        api: SidecarApi = await client.SidecarApi.connect("truready", settings.kubeconfig)
        return await stack.enter_async_context(api)
    except CredentialsError as error:
        if policy.needs_api:
            raise _NoCluster(
                f"the policy needs a cluster, but {error}; in a pod, mount the service "
                "account's token, and elsewhere pass --kubeconfig"
            ) from error
        log.warning("carrying on without Events: %s", error)
        return None
