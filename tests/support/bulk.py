"""Many objects at once."""

import asyncio

from truready.kube.sidecar_api import SidecarApi


def create_many(space, kind, bodies):
    async def create():
        async with await SidecarApi.connect("tests", str(space.cluster.kubeconfig)) as api:
            pending = iter(bodies)

            async def work():
                for body in pending:
                    head = {"apiVersion": space.api_version(kind), "kind": kind}
                    await api.request("POST", space.path(kind), head | body, timeout=60)

            await asyncio.gather(*(work() for _ in range(8)))

    asyncio.run(create())
