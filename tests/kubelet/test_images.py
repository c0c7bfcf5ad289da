"""The images as they ship, and the example that people copy."""

import json
import shutil

import pytest

from tests.support import images, trials
from tests.support.operating import truready
from tests.support.programs import ROOT, helm, run
from tests.support.waiting import eventually
from tests.support.workload import SIDECAR_VALUES, Workload
from truready import __version__


def test_the_sidecars_image_has_labels_and_every_command(cluster, tmp_path, stack):
    config = run("buildah", "inspect", "--type=image", images.SIDECAR).stdout
    labels = json.loads(config)["OCIv1"]["config"]["Labels"]
    assert labels["org.opencontainers.image.version"] == __version__
    container = run("buildah", "from", images.SIDECAR).stdout.strip()
    stack.callback(run, "buildah", "rm", container)
    source = """if True:
        import importlib.util, pkgutil, sys, truready, truready_controller.kube.kubeconfigs
        for module in pkgutil.walk_packages(truready.__path__, "truready."):
            if module.name != "truready.__main__":
                importlib.import_module(module.name)
        for name in ("truready.demo", "truready.envtest", "truready_controller.reference"):
            assert not importlib.util.find_spec(name), name
        print(sys.version)
    """
    said = run("buildah", "run", "--isolation=chroot", container, "python", "-c", source).stdout
    assert said.startswith("3.13.")


def test_a_base_without_the_cpp_library_fails_the_build(cluster, tmp_path):
    base, bare = images.base_image(tmp_path), "localhost/truready-test-base:bare"
    (tmp_path / "Dockerfile").write_text(f"FROM {base}\nRUN rm /usr/lib/*/libstdc++*")
    images.build(bare, "Dockerfile", folder=tmp_path)

    built = images.build(
        "localhost/unused",
        "Dockerfile.sidecar",
        f"BASE_IMAGE={bare}",
        f"BUILD_IMAGE={base}",
        check=False,
    )

    assert built.returncode
    assert "libstdc++.so.6: cannot open" in built.stderr


@pytest.mark.builds
def test_the_example_works_and_its_bad_release_stalls(space, stack, tmp_path):
    name = "localhost/greeter:test"
    images.build(name, "examples/greeter/Dockerfile", f"BASE_IMAGE={images.base_image(tmp_path)}")
    run(
        "buildah", "push", "--disable-compression", name, f"oci-archive:{tmp_path}/image.tar:{name}"
    )
    space.cluster.load(tmp_path / "image.tar")
    for folder in ("examples", "charts"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    run(
        helm(4),
        "dependency",
        "update",
        "--skip-refresh",
        chart := tmp_path / "examples/greeter/chart",
    )
    sidecar = SIDECAR_VALUES | {"networkPolicy": {"enabled": True}, "minReadySeconds": 0}
    values = {"image": name, "truready": sidecar}
    greeter = Workload(space, "greeter", chart, values)
    stack.callback(greeter.close)

    def assert_greets(who):
        space.create("ConfigMap", who, metadata={"labels": {"example.com/greet": "yes"}})
        eventually(lambda: f"Hello, {who}" in str(space.get("ConfigMap", who)))

    old = trials.install(greeter)
    assert_greets("world")

    bad = greeter.release(greeting="Hello $nmae")

    eventually(lambda: "unknown field nmae" in truready(greeter, "explain").stdout, every=2)
    assert_greets("again")
    greeter.assert_held_back(bad, old)
