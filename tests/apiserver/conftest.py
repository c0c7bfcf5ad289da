import secrets

import pytest

from tests.support.programs import servers
from tests.support.space import Space
from tests.support.wire import Wire
from truready.demo.control_plane import ControlPlane


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    with ControlPlane(servers(), tmp_path_factory.mktemp("control-plane")) as plane:
        yield plane


@pytest.fixture
def space(cluster):
    space = Space(cluster)
    space.create("ServiceAccount", "app")
    return space


@pytest.fixture
def wire(cluster):
    """The way from the service account to the API server, which a test can cut."""
    with Wire(cluster.port) as wire:
        yield wire


@pytest.fixture
def kubeconfig(cluster, space, wire, tmp_path):
    """The credentials of the service account `app`, which has no Role yet."""
    request = cluster.call("POST", space.path("ServiceAccount", "app/token"), {"spec": {}})
    path = tmp_path / f"kubeconfig-{secrets.token_hex(3)}"
    cluster.write_kubeconfig(path, request["status"]["token"], wire.port)
    return str(path)


@pytest.fixture
def sidecar(sidecar, space, kubeconfig):
    flags = (f"--kubeconfig={kubeconfig}", f"--namespace={space.name}")
    return lambda policy, *more, **options: sidecar(policy, *flags, *more, **options)
