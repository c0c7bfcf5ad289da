"""Reads kubeconfigs by kubectl's rules.

The `kubernetes` package turns a user's entry into a token. Merging files and running login plugins
are done here, since it gets those wrong: tests/local/test_kubernetes_package.py shows how.
"""

import asyncio
import base64
import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import yaml
from kubernetes.client.configuration import Configuration
from kubernetes.config import load_kube_config_from_dict

from truready_controller.kube import Json, exec_plugin
from truready_controller.kube.credentials import Credentials
from truready_controller.kube.errors import CredentialsError

_FILE_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


async def load(
    paths: str | None, context: str | None, overrides: Json, *, optional: bool
) -> Credentials | None:
    """Read the kubeconfigs at `paths`, else those of $KUBECONFIG, else ~/.kube/config.

    `overrides` has keys to set in the context's `cluster` and `user`. Return None if the files are
    `optional`, and choose no context.
    """
    paths = paths or os.environ.get("KUBECONFIG") or str(Path("~/.kube/config").expanduser())
    has_server = "server" in overrides.get("cluster", {})
    files = [Path(part).expanduser() for part in paths.split(os.pathsep) if part]
    files = [file for file in files if file.exists()]
    if not (files or optional or has_server):
        raise CredentialsError(f"the kubeconfig {paths} does not exist")
    try:
        current, entries = _merge(files)
        if has_server and not (context or current):
            entries["context", current := "given"] = {}
        if name := context or current:
            return await _credentials(name, entries, overrides)
        if optional:
            return None
        raise LookupError("it has no current-context")
    except Exception as error:  # the loader lets through whatever a damaged file causes
        # A parser's message goes on to quote the file, which holds secrets.
        cause = str(error).partition("\n")[0]
        raise CredentialsError(f"cannot use the kubeconfig {paths}: {cause}") from error


def proxy_url(proxy: str) -> str | None:
    """Return a proxy's whole URL, or None for an empty text."""
    scheme, _, rest = proxy.rpartition("://")
    if scheme not in ("", "http", "https"):
        raise CredentialsError(f"the proxy is {scheme}, and only http and https are supported")
    return f"{scheme or 'http'}://{rest}" if proxy else None


def _merge(files: list[Path]) -> tuple[str, dict[tuple[str, str], Json]]:
    """Return the current context's name, and all entries by their kind and name.

    The first file to set a thing wins. Paths are relative to the file that has them.
    """
    current, entries = "", dict[tuple[str, str], Json]()
    for file in files:
        config, folder = yaml.safe_load(file.read_bytes()) or {}, file.absolute().parent
        current = current or config.get("current-context") or ""
        for kind in ("cluster", "context", "user"):
            for item in config.get(f"{kind}s") or []:
                entry = {key: value for key, value in (item.get(kind) or {}).items() if value}
                entry |= {key: str(folder / entry[key]) for key in _FILE_KEYS if key in entry}
                if "/" in (command := entry.get("exec", {}).get("command", "")):
                    entry["exec"] = entry["exec"] | {"command": str(folder / command)}
                entries.setdefault((kind, item["name"]), entry)
    return current, entries


async def _credentials(
    name: str, entries: dict[tuple[str, str], Json], overrides: Json
) -> Credentials:
    if (context := entries.get(("context", name))) is None:
        raise LookupError(f"it has no context {name}")
    cluster, user = (
        entries.get((kind, context.get(kind, "")), {}) | overrides.get(kind, {})
        for kind in ("cluster", "user")
    )
    if "certificate-authority" in overrides.get("cluster", {}):
        cluster.pop("certificate-authority-data", None)
    if not cluster.get("server"):
        raise LookupError(f"it has no server for the context {name}")
    plugin = user.pop("exec", None)
    if plugin and not user.keys() & {"token", "tokenFile", "username"}:
        status = await exec_plugin.run(plugin, cluster)
        user |= {"token": status["token"]} if status.get("token") else {}
        for key, field in (("certificate", "clientCertificateData"), ("key", "clientKeyData")):
            if status.get(field):
                user[f"client-{key}-data"] = base64.b64encode(status[field].encode()).decode()
    # The loader would copy these into the temporary folder, where they outlast a signal.
    authority = _take_pem(cluster, "certificate-authority")
    certificate, private_key = (_take_pem(user, f"client-{key}") for key in ("certificate", "key"))
    alone = {
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
    }
    # An `auth-provider` may have to renew its token, which blocks.
    await asyncio.to_thread(load_kube_config_from_dict, alone, name, settings := Configuration())
    token = next(iter(settings.api_key.values()), "").strip()  # versions differ in its key
    return Credentials(
        settings.host,
        context.get("namespace", "default"),
        ca=authority,
        certificate=certificate,
        key=private_key or certificate,
        verify=settings.verify_ssl,
        server_name=cluster.get("tls-server-name"),
        proxy=proxy_url(cluster.get("proxy-url", "")),
        headers=[*([("Authorization", token)] if token else []), *_impersonation(user)],
    )


def _take_pem(entry: Json, key: str) -> bytes:
    """Remove a key that names a file, and its twin that holds the data. Return the content."""
    path, data = entry.pop(key, None), entry.pop(f"{key}-data", None)
    return base64.b64decode(data) if data else Path(path).read_bytes() if path else b""


def _impersonation(user: Json) -> Iterator[tuple[str, str]]:
    for key, header in (("as", "User"), ("as-uid", "Uid")):
        if key in user:
            yield f"Impersonate-{header}", str(user[key])
    for group in user.get("as-groups", []):
        yield "Impersonate-Group", group
    for key, values in user.get("as-user-extra", {}).items():
        for value in values:
            yield f"Impersonate-Extra-{quote(key, safe='')}", value
