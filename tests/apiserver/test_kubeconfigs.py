"""The commands reach the cluster that kubectl reaches, as the same user."""

import base64
import json
import os
import re
import socket
import ssl
import sys
from pathlib import Path

import pytest

from tests.support.certificates import Certificate
from tests.support.in_pod import in_pod
from tests.support.programs import TRUREADY, client, run
from tests.support.relay import Relay
from tests.support.waiting import eventually
from truready.envtest.processes import Child

#: Only the test's proxy knows this name.
FAR = "cluster.invalid"


class Proxy(Relay):
    """It tunnels every CONNECT to the API server."""

    used = 0

    def finish_request(self, near, address):
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += near.recv(1, socket.MSG_WAITALL) or b"\r\n\r\n"
        self.used += 1
        near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        super().finish_request(near, address)


@pytest.fixture
def write(kubeconfig, tmp_path):
    """Writes a kubeconfig for the account `app`. Its context and namespace have the file's name."""
    base = json.loads(Path(kubeconfig).read_text())

    def write(name, cluster=(), user=None, current=True):
        context = {"cluster": name, "user": name, "namespace": name}
        config = {
            "clusters": [{"name": name, "cluster": base["clusters"][0]["cluster"] | dict(cluster)}],
            "users": [{"name": name, "user": user or base["users"][0]["user"]}],
            "contexts": [{"name": name, "context": context}],
            "current-context": name if current else "",
        }
        (tmp_path / name).write_text(json.dumps(config))
        return str(tmp_path / name)

    write.token = base["users"][0]["user"]["token"]
    return write


@pytest.fixture
def both(tmp_path):
    """Has each ask for a pod. The refusal says who asked, and where. Returns that, and ours."""

    def both(wrap=lambda program: program, **variables):
        env = {k: v for k, v in os.environ.items() if not re.search("(?i)proxy|^KUBE", k)}
        env |= {"HOME": str(tmp_path), **variables}
        commands = ((client("kubectl"), "get", "pod", "x"), (TRUREADY, "explain", "pod/x"))
        said = [run(wrap(p), *rest, env=env, check=False, input="").stderr for p, *rest in commands]
        found = (re.search(r'User "(.*?)" cannot get .* namespace "(.*?)"', text) for text in said)
        theirs, ours = (match and match.groups() for match in found)
        assert ours == theirs, said
        return ours, said[1]

    return both


@pytest.fixture
def app(space):
    return f"system:serviceaccount:{space.name}:app"


def test_the_first_file_that_sets_a_thing_wins(write, both, app, tmp_path):
    (tmp_path / "empty").write_text("# nothing yet\n")
    files = [f"{tmp_path}/absent", f"{tmp_path}/empty", write("zero", current=False)]
    files += [write("one"), "", write("two")]
    assert both(KUBECONFIG=":".join(files))[0] == (app, "one")


def test_a_path_is_relative_to_its_file(write, both, app, tmp_path):
    (tmp_path / "token").write_text(f"{write.token}\n")
    path = Path(write("one", user={"tokenFile": "token"}))
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes() + b"\r\n")
    assert both(KUBECONFIG=str(path))[0] == (app, "one")


def test_in_a_pod_a_kubeconfig_comes_before_the_account(write, both, app, kubeconfig, tmp_path):
    def wrap(program):
        return in_pod(program, kubeconfig, "of-the-pod", tmp_path)

    assert both(wrap)[0] == (app, "of-the-pod")
    (tmp_path / ".kube").mkdir(exist_ok=True)
    Path(write("one")).rename(tmp_path / ".kube/config")
    assert both(wrap)[0] == (app, "one")


def test_impersonation(write, both, cluster):
    admin = json.loads(cluster.kubeconfig.read_text())["users"][0]["user"]
    user = admin | {"as": "someone", "as-user-extra": {"a/b": ["c"]}}
    assert both(KUBECONFIG=write("one", user=user))[0] == ("someone", "one")
    found, said = both(KUBECONFIG=write("two", user=user | {"as-groups": ["a", "system:masters"]}))
    assert (found, "not found" in said) == (None, True)


@pytest.mark.parametrize("source", ["HTTPS_PROXY", "https_proxy", "proxy-url"])
def test_a_proxy_is_used(write, both, app, cluster, source):
    with Proxy(cluster.port) as proxy:
        setting = {source: f"http://127.0.0.1:{proxy.port}"}
        far = {"server": f"https://{FAR}", "tls-server-name": "kubernetes"}
        path = write("one", far | (setting if source == "proxy-url" else {}))
        assert both(KUBECONFIG=path, NO_PROXY="other.invalid", **setting)[0] == (app, "one")


def test_loopback_goes_past_the_proxy(write, both, app, cluster):
    with Proxy(cluster.port) as proxy:
        found, _ = both(KUBECONFIG=write("one"), HTTPS_PROXY=f"127.0.0.1:{proxy.port}")
    assert (found, proxy.used) == ((app, "one"), 0)


@pytest.mark.parametrize("status", [0, 1])
def test_a_login_plugins_messages_are_shown(write, both, app, tmp_path, status):
    (tmp_path / "login").write_text(f"""#!{sys.executable}
import json, os, sys
print("open this page to log in", file=sys.stderr)
request = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
assert request["spec"]["cluster"]["certificate-authority-data"]
print(json.dumps(request | {{"status": {{"token": os.environ["TOKEN"]}}}}))
sys.exit({status})
""")
    (tmp_path / "login").chmod(0o755)
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "./login"}
    plugin |= {"interactiveMode": "Never", "provideClusterInfo": True}
    plugin |= {"env": [{"name": "TOKEN", "value": write.token}]}

    found, said = both(KUBECONFIG=write("one", user={"exec": plugin}))

    assert "open this page to log in" in said
    assert found == (None if status else (app, "one"))
    assert ("exited with 1" in said) == bool(status)


def test_verify_cannot_tell_with_an_expired_login(write):
    path = write("one", user={"token": "expired"})
    done = run(TRUREADY, "verify", "deploy/x", f"--kubeconfig={path}", check=False)
    assert (done.returncode, "the login has expired" in done.stderr) == (2, True)


def test_in_a_pod_the_sidecar_needs_no_kubernetes_package(sidecar, space, kubeconfig, tmp_path):
    space.install(space.task_crd())
    car = sidecar(
        f"checks: [crd: tasks.{space.group}/v1]",
        "--kubeconfig=",
        program=in_pod(TRUREADY, kubeconfig, space.name, tmp_path),
        env={"PYTHONPROFILEIMPORTTIME": "1", "KUBECONFIG": ""},
    )
    car.passes()
    imported = eventually(lambda: re.findall(r"\| +(\w+)", car.log.read_text()))
    assert "aiohttp" in imported
    assert "kubernetes" not in imported


def test_a_client_key_is_never_put_into_the_temporary_folder(write, tmp_path):
    """The server asks for the certificate, and never answers. So the command is killed midway."""
    authority, scratch = Certificate("ca"), tmp_path / "scratch"
    scratch.mkdir()
    served, own = Certificate("kubernetes", authority), Certificate("someone", authority)
    (tmp_path / "served.pem").write_text(served.pem + served.key)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=authority.pem)
    tls.load_cert_chain(tmp_path / "served.pem")
    tls.verify_mode, tls.verify_flags = ssl.CERT_REQUIRED, ssl.VERIFY_DEFAULT
    texts = {"certificate-authority": authority.pem, "client-certificate": own.pem}
    data = {
        f"{key}-data": base64.b64encode(text.encode()).decode()
        for key, text in (texts | {"client-key": own.key}).items()
    }
    with tls.wrap_socket(socket.create_server(("127.0.0.1", 0)), server_side=True) as server:
        server.settimeout(120)
        cluster = {"server": f"https://127.0.0.1:{server.getsockname()[1]}"}
        cluster["tls-server-name"] = "kubernetes"
        cluster["certificate-authority-data"] = data.pop("certificate-authority-data")
        command = (TRUREADY, "status", f"--kubeconfig={write('one', cluster, data)}")
        with (
            Child(tmp_path / "log", *command, env={"TMPDIR": str(scratch)}),
            server.accept()[0] as peer,
        ):
            assert "someone" in str(peer.getpeercert())
    assert list(scratch.iterdir()) == []
