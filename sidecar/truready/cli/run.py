"""`truready run`: its flags."""

import asyncio
import os
import socket
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from truready.cli.arguments import examples, namespace_name
from truready.cli.validate import read_policy
from truready.core.policy.model import Policy
from truready.errors import InputError
from truready.policy.load import load_policy
from truready.runtime.logs import start_logging
from truready.runtime.unusable import in_place_of_policy
from truready.settings import Address, Pod, Settings
from truready_controller.defaults import CONTROLLER_ADDRESS, GRPC_PORT, HTTP_PORT, POLICY_VARIABLE


def _flag(name: str, about: str, **options: Any) -> Callable[[Any], Any]:
    options.setdefault("envvar", "TRUREADY_" + name.upper().replace("-", "_"))
    return click.option(f"--{name}", help=about, show_envvar=True, show_default=True, **options)


def _controller(text: str) -> str:
    if text.startswith("unix:") and text != "unix:":
        return text
    address = Address.parse(text)
    return str(Address(address.host or "127.0.0.1", address.port))


def _address_or_off(text: str) -> Address | None:
    return None if text == "off" else Address.parse(text)


@click.command(epilog=examples("run --policy policy.yaml --observe"))
@_flag(
    "policy",
    f"The policy's file. Without this flag, ${POLICY_VARIABLE} must hold the policy's text.",
    metavar="FILE",
    envvar="TRUREADY_POLICY_FILE",
)
@_flag(
    "controller",
    "Where the controller reports its phases over gRPC.",
    type=_controller,
    default=CONTROLLER_ADDRESS,
    metavar="HOST:PORT|unix:PATH",
)
@_flag(
    "http",
    "Where to serve the probes, the status and the metrics.",
    type=Address.parse,
    default=f":{HTTP_PORT}",
    metavar="[HOST]:PORT",
)
@_flag(
    "grpc",
    "Where to serve the gRPC health protocol.",
    type=_address_or_off,
    default=f":{GRPC_PORT}",
    metavar="[HOST]:PORT|off",
)
@_flag(
    "kubeconfig",
    "The kubeconfig file. It is not needed in a pod, or if no check asks the cluster.",
    metavar="FILE",
)
@_flag(
    "namespace",
    "The pod's namespace. The default is that of the credentials.",
    type=namespace_name,
    metavar="NS",
)
@_flag("pod-name", "The pod's name. The default is the host name.", metavar="NAME")
@_flag(
    "pod-uid",
    "The pod's UID. With it, the sidecar reports changes as Events on the pod.",
    metavar="UID",
)
@_flag("revision", "The pod's label pod-template-hash. A handover needs it.", metavar="HASH")
@_flag(
    "pod-ip",
    "The pod's address, at which checks reach its ports. The default is loopback.",
    metavar="IP",
)
@_flag(
    "host-ip",
    "The node's address. If it equals the pod's, the pod is on the host network.",
    metavar="IP",
)
@_flag(
    "state-dir",
    "A folder in which the sidecar keeps its state, so that a restart loses nothing.",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
)
@_flag(
    "suspend-dir",
    "Where the ConfigMap of `truready suspend` is mounted.",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
)
@_flag("observe", "Only report what fails. Every probe passes.", is_flag=True)
@_flag(
    "log-format",
    "The format of the log, which has one line for each change.",
    type=click.Choice(["text", "json"]),
    default="text",
)
def run(
    policy: str | None,
    controller: str,
    http: Address,
    grpc: Address | None,
    kubeconfig: str | None,
    namespace: str | None,
    pod_name: str | None,
    pod_uid: str | None,
    revision: str | None,
    pod_ip: str | None,
    host_ip: str | None,
    state_dir: Path | None,
    suspend_dir: Path | None,
    observe: bool,
    log_format: str,
) -> None:
    """Run the sidecar: apply a policy, and serve the probes."""
    try:
        loaded = _load(policy)
    except InputError as error:
        if not observe:
            raise
        loaded = in_place_of_policy(error)
    if loaded.lease and loaded.lease.handover and not (revision or observe):
        raise InputError("`handover` needs --revision: the pod's pod-template-hash label")
    hostname = socket.gethostname()
    pod = Pod(
        *(pod_name or hostname, namespace or "", pod_uid or "", revision or "", hostname),
        host_network=bool(pod_ip) and pod_ip == host_ip,
        ip=pod_ip or "",
    )
    start_logging(log_format)
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its lines fit neither log format

    _import_aiohttp()
    from truready import app

    settings = Settings(pod, controller, http, grpc, kubeconfig, observe, state_dir, suspend_dir)
    asyncio.run(app.run(loaded, settings))


def _import_aiohttp() -> None:
    """Import aiohttp without the system's certificate authorities.

    On import it loads the system's CAs, at 2 MiB, into contexts that the sidecar never uses.
    """
    before = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    import_module("aiohttp")
    del os.environ["SSL_CERT_FILE"]
    if before is not None:
        os.environ["SSL_CERT_FILE"] = before


def _load(path: str | None) -> Policy:
    if path is not None:
        return read_policy(path)
    if POLICY_VARIABLE in os.environ:
        return load_policy(os.fsencode(os.environ[POLICY_VARIABLE]), POLICY_VARIABLE)
    raise InputError(f"no policy: pass --policy FILE, or put its text in {POLICY_VARIABLE}")
