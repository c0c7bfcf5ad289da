"""What a command is about, and the user's way to it."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from truready.core.workload import KINDS
from truready.errors import InputError
from truready_controller.kube import Json
from truready_controller.kube.errors import ApiError, CredentialsError
from truready_controller.kube.paths import resource_path

if TYPE_CHECKING:
    from truready.kube.command_api import CommandApi

#: By the name that a target gives them.
WORKLOADS = {kind.name.lower(): kind for kind in KINDS.values()}

_CAUSES = {401: "the login has expired, or is not valid: ", 403: "access is denied: "}


@dataclass(frozen=True)
class Target:
    #: A resource in the singular, or "selector".
    kind: str
    name: str
    #: By default the client's.
    namespace: str = ""

    def __str__(self) -> str:
        return f"pods with {self.name}" if self.kind == "selector" else f"{self.kind}/{self.name}"

    def path(self, usual_namespace: str) -> str:
        """Return the API's path of a workload."""
        kind, namespace = WORKLOADS[self.kind], self.namespace or usual_namespace
        return resource_path(kind.api_version, kind.plural, namespace, self.name)


@dataclass(frozen=True)
class Access:
    kubeconfig: str | None = None
    context: str | None = None
    namespace: str | None = None
    #: Keys of a kubeconfig's `cluster` and `user` that Helm's flags have set.
    overrides: Json | None = None

    def flags(self, context_flag: str) -> list[str]:
        """Return the flags that lead Helm or kubectl to the same cluster."""
        given = {"--kubeconfig": self.kubeconfig, context_flag: self.context}
        return [word for flag, value in given.items() if value for word in (flag, value)]

    @contextlib.asynccontextmanager
    async def connect(self) -> AsyncIterator["CommandApi"]:
        """Connect to the cluster, and yield its client.

        The client's `namespace` is the one to work in. Its errors become InputError.
        """
        from truready.kube.command_api import CommandApi

        try:
            api = await CommandApi.connect_as_kubectl(self.kubeconfig, self.context, self.overrides)
            async with api:
                api.namespace = self.namespace or api.namespace
                yield api
        except (CredentialsError, ApiError) as error:
            cause = _CAUSES.get(error.status, "") if isinstance(error, ApiError) else ""
            raise InputError(f"{cause}{error}") from error
