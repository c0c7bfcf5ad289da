"""The commands that edit manifests: `inject`, `uninject` and `draft`."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from truready.cli.arguments import examples, namespace_name
from truready.cli.streams import crds_flag, files_argument, joined, read_streams, workloads_flag
from truready.cli.validate import read_policy_text
from truready.errors import InputError
from truready.policy.load import load_overlay, load_policy
from truready_controller.text import one_line

if TYPE_CHECKING:
    from truready.manifests.auto import Auto
    from truready.manifests.inject.workloads import Injection, Request
    from truready.manifests.text.stream import Stream

_AUTO_FLAGS = {
    "handover": None,
    "release": None,
    "keep_replicas": False,
    "crds": (),
    "no_crds": False,
}


def _drafting_flags(command: Callable[..., Any]) -> Callable[..., Any]:
    for flag in (
        click.option(
            "--container",
            metavar="NAME",
            help="The controller's container, for a pod in which truready cannot tell.",
        ),
        click.option(
            *("-n", "--namespace"),
            type=namespace_name,
            metavar="NS",
            help="The namespace of the manifests that name none.",
        ),
        click.option(
            "--no-crds",
            is_flag=True,
            help="Confirm that the chart has no CRDs beyond those in the input.",
        ),
        crds_flag,
        click.option(
            "--release/--no-release",
            default=None,
            help="Free the Lease as soon as the leader is dead, so that a standby leads in about "
            "2 s. A handover turns this on.",
        ),
        click.option(
            "--handover",
            type=click.Choice(["forced", "cooperative"]),
            help="Let each new revision lead while the old pods are still there, and keep those "
            "if it does worse. `forced` needs no change to the controller, and restarts the old "
            "leader.",
        ),
    ):
        command = flag(command)
    return command


@click.command(
    epilog=examples(
        "helm template op CHART --include-crds | truready inject --auto --observe --image IMAGE",
        "inject --auto --handover forced --image IMAGE --output kustomize operator.yaml",
        "inject --auto --image IMAGE --output flux --chart CHART helmrelease.yaml",
        "inject --policy policy.yaml --image IMAGE -n ops operator.yaml",
    )
)
@files_argument
@click.option(
    "--auto", is_flag=True, help="Find the controllers in the input, and draft a policy for each."
)
@click.option(
    "--policy",
    metavar="FILE",
    help="The sidecar's checks. Where a policy is drafted, this file has only the checks to "
    "add, change or drop. The default is each workload's annotation truready.dev/policy.",
)
@click.option(
    "--canary",
    metavar="FILE",
    help="A manifest of an object that the sidecar creates in each trial. The new revision "
    "must handle it as well as the old one does.",
)
@workloads_flag
@_drafting_flags
@click.option(
    "--keep-replicas",
    is_flag=True,
    help="Add no second replica for a forced handover. Webhooks are then down while the old "
    "leader restarts.",
)
@click.option(
    "--min-ready-seconds",
    type=int,
    metavar="N",
    help="Raise each workload's minReadySeconds to this. A restarting kubelet calls a failing "
    "pod Ready for some seconds, which would otherwise cost you the old pods.  [default: "
    "30]",
)
@click.option(
    "--hooks",
    type=click.Choice(["drop", "keep"]),
    help="Drop or keep the chart's delete and rollback hooks, which kubectl would run at once.",
)
@click.option(
    "--image",
    metavar="IMAGE",
    help="The sidecar's image. Build it from Dockerfile.sidecar, and push it to your registry.",
)
@click.option(
    "--image-pull-policy",
    type=click.Choice(["Always", "IfNotPresent", "Never"]),
    help="When kubelet pulls the sidecar's image.  [default: IfNotPresent]",
)
@click.option(
    "--image-pull-secret",
    metavar="NAME",
    help="A Secret for pulling the sidecar's image. It is added to the pod's imagePullSecrets.",
)
@click.option(
    "--cpu-request", metavar="QUANTITY", help="The CPU that the sidecar requests, usually 10m."
)
@click.option(
    "--cpu-limit", metavar="QUANTITY", help="The sidecar's limit of CPU. It usually has none."
)
@click.option(
    "--memory-request",
    metavar="QUANTITY",
    help="The memory that the sidecar requests, usually 96Mi.",
)
@click.option(
    "--memory-limit", metavar="QUANTITY", help="The sidecar's limit of memory, usually 192Mi."
)
@click.option(
    "--mode",
    type=click.Choice(["native", "classic"]),
    help="Add a native sidecar, which needs Kubernetes 1.29, or an ordinary container.  "
    "[default: native]",
)
@click.option(
    "--controller",
    metavar="HOST:PORT",
    help="Where the controller reports its phases over gRPC, if it does.",
)
@click.option(
    "--http-port",
    type=int,
    metavar="PORT",
    help="The sidecar's HTTP port. The default is the first free port from 15480.",
)
@click.option(
    "--grpc-port",
    type=int,
    metavar="PORT",
    help="The sidecar's gRPC port, or 0 for none. The default is the first free port from 15481.",
)
@click.option(
    "--observe", is_flag=True, default=None, help="Only report what fails. No pod is held back."
)
@click.option(
    "--liveness",
    is_flag=True,
    default=None,
    help="Let the sidecar answer the controller's liveness probe. The original probe becomes a"
    " check.",
)
@click.option(
    "--freeze-config/--live-config",
    "freezes",
    default=None,
    help="Give each revision its own copy of its ConfigMaps, so that an old pod which restarts"
    " keeps its config. With a handover, this is the default.",
)
@click.option(
    "--output",
    type=click.Choice(["manifests", "kustomize", "flux"]),
    default="manifests",
    help="Print the edited manifests, or save the edits as a kustomize component, or save them"
    " for a Flux HelmRelease.",
)
@click.option(
    "--output-dir",
    type=click.Path(file_okay=False, path_type=Path),
    default="truready",
    show_default=True,
    metavar="FOLDER",
    help="Where --output kustomize and --output flux save their files.",
)
@click.option(
    "--check", is_flag=True, help="Write nothing, and exit 1 if the saved output is out of date."
)
@click.option(
    "--chart",
    metavar="CHART",
    help="With --output flux: the chart that the HelmRelease in the input installs.",
)
def inject(
    files: Sequence[str],
    output: Any,
    output_dir: Path,
    check: bool,
    chart: str | None,
    **flags: Any,
) -> int:
    """Add the sidecar and its RBAC to manifests, from files or standard input."""
    from truready.manifests import gitops, helm_release

    streams, release = _input(files, flags), None
    if chart:
        if output != "flux":
            raise click.UsageError("--chart is for --output flux")
        release = helm_release.find(streams)
        streams = [helm_release.render(release, chart)]
        flags |= {"namespace": release.namespace, "no_crds": flags["auto"]}
        for warning in release.warnings:
            click.echo(f"truready: warning: {one_line(warning)}", err=True)
    flags |= {"is_saved": output != "manifests", "canary": canary_text(flags)}
    before, injection = joined(streams), inject_into(streams, policy_text(flags), flags)
    if output != "manifests":
        stale = _save(gitops.files(injection, output, release), output_dir, check=check)
    elif check:
        stale = ["the input"] if joined(streams) != before else []
    else:
        click.echo(joined(streams), nl=False)
        return 0
    if check and stale:
        text = f"out of date: {', '.join(stale)}; run this again without --check"
        click.echo(f"truready: {one_line(text)}", err=True)
    return int(check and bool(stale))


@click.command(epilog=examples("uninject injected.yaml"))
@files_argument
@workloads_flag
def uninject(files: Sequence[str], workloads: Sequence[str]) -> None:
    """Remove the sidecar from manifests, and undo all else that `inject` did."""
    from truready.manifests.inject import workloads as injection

    injection.uninject(streams := read_streams(files or ["-"]), workloads)
    click.echo(joined(streams), nl=False)


@click.command(epilog=examples("helm template op CHART --include-crds | truready draft"))
@files_argument
@click.option(
    "--workload",
    metavar="[KIND/]NAME",
    help="The workload to draft for. It is needed if the input has several controllers.",
)
@click.option(
    "--policy", metavar="FILE", help="A file of checks to add to the draft, or to change or drop."
)
@_drafting_flags
def draft(files: Sequence[str], workload: str | None, **flags: Any) -> None:
    """Print the policy that `inject --auto` would give a controller."""
    from truready.manifests import auto

    flags |= {"auto": True, "workloads": [workload] if workload else []}
    streams, policy = _input(files, flags), policy_text(flags)
    choices = _auto(flags, read_streams(flags["crds"], may_be_joined=True))
    click.echo(auto.draft(streams, _request(policy, flags), choices), nl=False)


def inject_into(
    streams: list["Stream"], policy: bytes | None, flags: dict[str, Any]
) -> "Injection":
    """Edit the streams by the flags of `inject`, and say what that does."""
    injection = injection_of(
        streams, policy, flags, read_streams(flags["crds"], may_be_joined=True)
    )
    for line in injection.lines:
        click.echo(f"truready: {line}", err=True)
    for warning in injection.warnings:
        click.echo(f"truready: warning: {one_line(warning)}", err=True)
    return injection


def injection_of(
    streams: list["Stream"], policy: bytes | None, flags: dict[str, Any], crds: list["Stream"]
) -> "Injection":
    from truready.manifests import auto, hooks
    from truready.manifests.inject import workloads

    request = _request(policy, flags)
    # Argo CD sets this for whatever renders an Application, and runs hooks at their time.
    knows_hooks = "ARGOCD_APP_NAME" in os.environ or hooks.is_post_rendering(streams)
    if flags["hooks"] == "drop":
        hooks.drop(streams)
    elif not (flags["hooks"] or knows_hooks or request.is_saved):
        hooks.refuse_harmful(streams)
    if flags["auto"]:
        return auto.inject(streams, request, _auto(flags, crds))
    if given := [name for name, unset in _AUTO_FLAGS.items() if flags[name] != unset]:
        name = given[0].replace("_", "-")
        raise InputError(f"--{name} is part of --auto; without that, the policy decides")
    return workloads.inject(streams, request)


def _input(files: Sequence[str], flags: dict[str, Any]) -> list["Stream"]:
    for name in (name for name in ("policy", "canary") if flags.get(name) == "-"):
        if "-" in (files or ["-"]):
            raise InputError(f"the {name} and the manifests cannot both come from standard input")
    return read_streams(files or ["-"])


def policy_text(flags: dict[str, Any]) -> bytes | None:
    if (path := flags["policy"]) is None:
        return None
    (load_overlay if flags["auto"] else load_policy)(text := read_policy_text(path), path)
    return text


def canary_text(flags: dict[str, Any]) -> bytes | None:
    """Return the content of the file that --canary names. `injection_of` takes it as that flag."""
    from truready.manifests.inject.canaries import read_canaries

    if (path := flags["canary"]) is None:
        return None
    read_canaries(text := read_policy_text(path, "canary"), path)
    return text


def _request(policy: bytes | None, flags: dict[str, Any]) -> "Request":
    from truready.manifests.inject.canaries import read_canaries
    from truready.manifests.inject.workloads import Request
    from truready.manifests.options import Options

    given = flags | {"config": {True: "freeze", False: "live", None: None}[flags.get("freezes")]}
    names = [name for name in Options.model_fields if given.get(name) is not None]
    options = {name.replace("_", "-"): given[name] for name in names}
    uses = {name: bool(flags.get(name)) for name in ("is_saved", "is_managed")}
    canaries = read_canaries(flags["canary"], "--canary") if flags.get("canary") else []
    return Request(
        policy, flags["workloads"], flags["namespace"], options, canaries=canaries, **uses
    )


def _auto(flags: dict[str, Any], crds: list["Stream"]) -> "Auto":
    from truready.manifests.auto import Auto
    from truready.manifests.draft.handover import Choices

    kept = {name: bool(flags.get(name)) for name in ("keep_replicas", "is_saved")}
    foreign = frozenset(flags.get("foreign_crds", ()))
    choices = Choices(
        flags["handover"],
        flags["release"],
        foreign_crds=foreign,
        cluster=flags.get("cluster"),
        **kept,
    )
    return Auto(choices, crds, flags["no_crds"])


def _save(files: dict[str, str], folder: Path, *, check: bool) -> list[str]:
    """Return the files that differ. One that truready has not written is never overwritten."""
    from truready.manifests.gitops import SIGNATURE

    try:
        paths = {folder / name: text for name, text in files.items()}
        saved = {path: path.read_text("utf-8-sig", "replace") for path in paths if path.exists()}
        for path, text in saved.items():
            if not text.startswith(SIGNATURE):
                raise InputError(f"{path} is not truready's; choose another --output-dir")
        stale = [path for path, text in paths.items() if saved.get(path) != text]
        for path in [] if check else stale:
            folder.mkdir(parents=True, exist_ok=True)
            path.write_text(paths[path], "utf-8")
    except OSError as error:
        raise InputError(f"cannot use {error.filename}: {error.strerror}") from error
    return list(map(str, stale))
