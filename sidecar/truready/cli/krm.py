"""`truready krm`: `inject` as a KRM function, which kustomize runs at each build."""

import json
from collections.abc import Iterator
from typing import Any

import click

from truready.cli.arguments import examples
from truready.cli.inject import inject, inject_into
from truready.cli.streams import read_streams
from truready.errors import InputError

_NOT_FOR_FUNCTIONS = ("output", "output-dir", "check", "help")


@click.command(epilog=examples("krm < resource-list.yaml"))
def krm() -> None:
    """Inject a ResourceList. Its functionConfig has the flags of `inject`, under `spec`."""
    from truready.manifests.text.stream import Manifest, Stream

    given = Manifest("", str(read_streams(["-"])[0]), "standard input", kind="ResourceList")
    with given.blamed():
        items, config = given.data["items"] or [], given.data.get("functionConfig") or {}
        spec = dict(config.get("spec") or config.get("data") or {})
    policy, canary = (_as_file(spec.pop(name, None)) for name in ("policy", "canary"))
    flags = inject.make_context("inject", list(_arguments(spec))).params
    stream = Stream(json.dumps({"kind": "List", "items": items}).encode(), "the ResourceList")
    inject_into([stream], policy, flags | {"canary": canary})
    head = {"apiVersion": "config.kubernetes.io/v1", "kind": "ResourceList"}
    click.echo(json.dumps(json.loads(str(stream)) | head, ensure_ascii=False))


def _as_file(given: object) -> bytes | None:
    """Return a file's content from a KRM function's config.

    A function reads no files, so its config has their content, as text or as YAML.
    """
    if given is None:
        return None
    return (given if isinstance(given, str) else json.dumps(given)).encode()


def _arguments(spec: dict[str, Any]) -> Iterator[str]:
    """Yield the flags of `inject` that a KRM function's config stands for.

    A ConfigMap's values are all text.
    """
    for name, given in spec.items():
        if name in _NOT_FOR_FUNCTIONS:
            raise InputError(f"functionConfig: `{name}` means nothing to a function")
        for value in given if isinstance(given, list) else [given]:
            if value is True or value == "true":
                yield f"--{name}"
            elif value is False or value == "false":
                if name == "release":
                    yield "--no-release"
            else:
                yield f"--{name}={value}"
