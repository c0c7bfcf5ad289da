"""`inject` and `uninject` on text, and small workloads to give them."""

import yaml

from tests.support.programs import ROOT
from truready.manifests import auto
from truready.manifests.draft.handover import Choices
from truready.manifests.inject import workloads
from truready.manifests.inject.canaries import read_canaries
from truready.manifests.inject.containers import policy_in
from truready.manifests.text.stream import Stream
from truready.policy.load import load_policy

PHASES = "checks: [phase: config, lease: lock]"


def inject(text, policy=PHASES, said=None, names=(), namespace="ns", **flags):
    """`said` gets each workload's line, and then the warnings."""
    stream = Stream(text.encode(), "input")
    _note(said, workloads.inject([stream], _request(policy, names, namespace, flags)))
    return str(stream)


def _request(policy, names, namespace, flags):
    canaries = read_canaries(flags.pop("canary"), "file") if "canary" in flags else []
    flags = {"image": "sidecar"} | {name.replace("_", "-"): value for name, value in flags.items()}
    return workloads.Request(policy and policy.encode(), names, namespace, flags, canaries=canaries)


def _note(said, injection):
    if said is not None:
        said += [*injection.lines, *(f"warning: {text}" for text in injection.warnings)]


def _auto(text, policy, names, namespace, crds, flags):
    chosen = {key: flags.pop(key) for key in vars(Choices()) if key in flags}
    no_crds = flags.pop("no_crds", False)
    request = _request(policy, names, namespace, flags)
    context = [Stream(crds.encode(), "crds")] if crds else []
    return [Stream(text.encode(), "input")], request, auto.Auto(Choices(**chosen), context, no_crds)


def auto_inject(text, policy=None, said=None, names=(), namespace="ns", crds="", **flags):
    arguments = _auto(text, policy, names, namespace, crds, flags)
    _note(said, auto.inject(*arguments))
    return str(arguments[0][0])


def drafted(text, policy=None, names=(), namespace="ns", crds="", **flags):
    return auto.draft(*_auto(text, policy, names, namespace, crds, flags))


def uninject(text, *names):
    workloads.uninject([stream := Stream(text.encode(), "input")], names)
    return str(stream)


def sample(name):
    """Return the text of one of the small charts in tests/inputs."""
    return (ROOT / "tests/inputs" / f"{name}.yaml").read_text()


def workload(kind="Deployment", name="app", container=(), pod=(), **spec):
    labels = {"app": name}
    containers = [{"name": "main", "image": "app", **dict(container)}]
    template = {"metadata": {"labels": labels}, "spec": {"containers": containers, **dict(pod)}}
    spec = {"selector": {"matchLabels": dict(labels)}, "template": template, **spec}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def objects(text):
    found = [item for item in yaml.load_all(text, yaml.CSafeLoader) if item]
    return [inner for item in found for inner in item.get("items", [item])]


def injected_pod(source, *arguments, **options):
    """Inject one workload, check that this can be taken back, and return its pod template."""
    text = yaml.safe_dump(source)
    result = inject(text, *arguments, **options)
    assert uninject(result) == text
    return objects(result)[0]["spec"]["template"]


def sidecar_of(template):
    return next(c for c in template["spec"]["initContainers"] if c["name"] == "truready")


def checks_of(template):
    return load_policy(policy_in(template).encode(), "policy").checks
