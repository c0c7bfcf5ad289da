import secrets

import pytest

from tests.support.programs import servers
from tests.support.relay import Relay
from tests.support.rollout import stage_rollout
from tests.support.space import Space
from truready.envtest.control_plane import ControlPlane
from truready.manifests.rbac import manifests
from truready.policy.load import load_policy


def _control_plane(tmp_path_factory):
    return ControlPlane(servers(), tmp_path_factory.mktemp("control-plane"))


@pytest.fixture(scope="package")
def shared_cluster(tmp_path_factory):
    with _control_plane(tmp_path_factory) as plane:
        yield plane


@pytest.fixture
def cluster(request, tmp_path_factory, stack):
    if not request.node.get_closest_marker("own_cluster"):
        return request.getfixturevalue("shared_cluster")
    return stack.enter_context(_control_plane(tmp_path_factory))


@pytest.fixture
def space(cluster):
    space = Space(cluster)
    space.create("ServiceAccount", "app")
    return space


@pytest.fixture
def relay(cluster):
    """The way from the service account to the API server, which a test can cut."""
    with Relay(cluster.port) as relay:
        yield relay


@pytest.fixture
def kubeconfig(cluster, space, relay, tmp_path):
    """The credentials of the service account `app`, which has no Role yet."""
    request = cluster.call("POST", space.path("ServiceAccount", "app/token"), {"spec": {}})
    path = tmp_path / f"kubeconfig-{secrets.token_hex(3)}"
    cluster.write_kubeconfig(path, request["status"]["token"], relay.port)
    return str(path)


@pytest.fixture
def sidecar(sidecar, space, kubeconfig):
    flags = (f"--kubeconfig={kubeconfig}", f"--namespace={space.name}")
    return lambda policy, *more, **options: sidecar(policy, *flags, *more, **options)


@pytest.fixture
def granted_sidecar(sidecar, space):
    """Starts a sidecar with just what `truready rbac` grants."""

    def start(policy, *flags):
        space.apply(*manifests([load_policy(policy.encode(), "policy")], space.name, "app"))
        return sidecar(policy, *flags)

    return start


@pytest.fixture
def own_pod(space):
    """The sidecar's pod, alone in its Deployment.

    It has a proxy, or else every socket of this machine would count as its controller's.
    """
    stage_rollout(space, {"me": "new01"}, beside=[{"name": "kube-rbac-proxy", "image": "none"}])


@pytest.fixture
def rival(space):
    """The sidecar's pod, and the Ready pod `old` of the revision before."""
    stage_rollout(space, {"old": "old00", "me": "new01"})
