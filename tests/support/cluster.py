"""A one-node cluster with a real kubelet, on a network of its own."""

import contextlib
import ctypes
import fcntl
import http.client
import io
import json
import os
import re
import secrets
import select
import shutil
import signal
import ssl
import subprocess
import threading
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

from tests.support import images, node_config
from tests.support.programs import client, run, servers
from tests.support.waiting import eventually

#: The cluster's root is this unprivileged user of the host.
_UID = 100000
_CLONE_NEWNET = 0x40000000
_NEEDS = {
    "containerd": "containerd",
    "runc": "runc",
    "/usr/lib/cni/bridge": "containernetworking-plugins",
    "busybox": "busybox-static",
    "iptables": "iptables",
    "ip": "iproute2",
    "conntrack": "conntrack",
    "buildah": "buildah",
    "mmdebstrap": "mmdebstrap",
}
#: Longer than the API server's own limit of 60 s, so that a call ends with its answer. It waits
#: 30 s for a conversion webhook, as when it still calls a pod that has just gone.
_CALL_TIMEOUT = 70


def missing():
    """Return what this machine lacks for a kubelet, or an empty text."""
    path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
    packages = [name for program, name in _NEEDS.items() if not shutil.which(program, path=path)]
    wants = ["root"] if os.geteuid() else []
    if packages:
        wants.append(f"the Debian packages {' '.join(packages)}")
    if not wants and run("unshare", "--user", "true", check=False).returncode:
        wants.append("user namespaces")
    return " and ".join(wants)


class Cluster:
    """Several processes may share one: the first to call `start` brings it up."""

    def __init__(self, folder):
        self.folder = folder
        self.kubeconfig = folder / "kubeconfig"
        self._kept = threading.local()
        self._threads = ThreadPoolExecutor(32, initializer=self.join_network)

    def start(self, lifeline):
        """The cluster stays up for as long as somebody holds an exclusive lock on `lifeline`."""
        with self.folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.folder.exists():
                self._prepare(lifeline)
                self._launch()
        assert (self.folder / "up").exists(), (self.folder / "node.log").read_text()
        return self

    def stop(self):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            os.kill(self._init, signal.SIGKILL)
            eventually(lambda: not Path(f"/proc/{self._init}/ns/net").exists())
        shutil.rmtree(self.folder)

    def inside(self, function, *args, **options):
        """Start `function` on the cluster's network, and return its future."""
        return self._threads.submit(function, *args, **options)

    def run(self, *command, env=None, **options):
        env = os.environ | {"KUBECONFIG": str(self.kubeconfig), "NO_PROXY": "*"} | (env or {})
        return self.inside(run, *command, env=env, **options).result()

    def open(self, method, path, timeout=30):
        """Send a request on a connection of its own, and return the response to read at leisure."""
        return self._send(self._connection(timeout), method, path, None, Connection="close")

    def call(self, method, path, body=None):
        """Send a request as the administrator. Raises HTTPError."""
        if not hasattr(self._kept, "connection"):  # tests poll, and handshakes are costly
            self._kept.connection = self._connection(_CALL_TIMEOUT)
        try:
            with self._send(self._kept.connection, method, path, body) as response:
                return json.load(response)
        except (OSError, http.client.HTTPException) as error:
            if not isinstance(error, urllib.error.HTTPError):
                self._kept.connection.close()  # half a handshake or request spoils it for the next
            raise

    def load(self, archive):
        """Add the images of an OCI archive to the node."""
        with archive.open("rb") as stream:
            self._on_node("ctr", "--namespace=k8s.io", "images", "import", "-", stdin=stream)

    def running(self, pod, container):
        """Return the ID of a pod's running container. This needs no API server."""
        names = f'labels."io.kubernetes.pod.name"=={pod},'
        names += f'labels."io.kubernetes.container.name"=={container}'
        ctr = ("ctr", "--namespace=k8s.io")
        known = self._on_node(*ctr, "containers", "list", "--quiet", names).stdout.split()
        tasks = self._on_node(*ctr, "tasks", "list").stdout.splitlines()
        return next((t.split()[0] for t in tasks if "RUNNING" in t and t.split()[0] in known), "")

    def usage(self, pod, container):
        """Return the resident MiB and the CPU seconds of a container's first process."""
        process = self._process(pod, container)
        script = f"grep VmRSS /proc/{process}/status; cat /proc/{process}/task/*/schedstat"
        resident, *threads = self._on_node("sh", "-c", script).stdout.splitlines()
        return int(resident.split()[1]) / 1024, sum(int(line.split()[0]) for line in threads) / 1e9

    def _process(self, pod, container):
        tasks = self._on_node("ctr", "--namespace=k8s.io", "tasks", "list").stdout.split()
        return tasks[tasks.index(self.running(pod.name, container)) + 1]

    def signal(self, container_id, name):
        """Signal a container from the node, as its own processes cannot do to their first."""
        task = container_id.removeprefix("containerd://")
        self._on_node("ctr", "--namespace=k8s.io", "task", "kill", f"--signal={name}", task)

    def reset_connections(self, pod, container):
        """End a container's present connections to the API server, and so its watches."""
        process = self._process(pod, container)
        listed = self._on_node("nsenter", f"--target={process}", "--net", "ss", "-Htnp").stdout
        own = re.findall(rf"(\S+):(\d+) +\S+:443 .*pid={process},", listed)
        assert own, listed
        for address, port in own:
            rule = f"INPUT --source {address} -p tcp --sport {port} --dport 6443"
            self._iptables("--insert", f"{rule} -j REJECT --reject-with tcp-reset")

    @contextlib.contextmanager
    def cut_off(self, pod):
        """To this pod alone, the API server is away."""
        rule = f"INPUT --source {pod.ip} -p tcp --dport 6443 -j REJECT --reject-with tcp-reset"
        self._iptables("--insert", rule)
        try:
            yield
        finally:
            self._iptables("--delete", rule)

    def restart_kubelet(self):
        """Return once another has been started. Containers run on meanwhile."""
        record = self.folder / "kubelet.pid"
        first = record.read_text()
        self._on_node("sh", "-c", f"kill {first}")
        eventually(lambda: record.read_text() not in ("", first))

    @contextlib.contextmanager
    def outage(self):
        (self.folder / "outage").touch()
        self._on_node("sh", "-c", f"kill -KILL {(self.folder / 'api.pid').read_text()}")
        try:
            yield
        finally:
            (self.folder / "outage").unlink()
            eventually(self._api_is_ready)

    @contextlib.contextmanager
    def balanced_outage(self):
        """As behind a load balancer, pods reach the new API server only once it is ready."""
        rule = f"INPUT --source {node_config.POD_RANGE} -p tcp --syn --dport 6443 -j REJECT"
        with self.outage():
            self._iptables("--insert", rule)
            yield
        self._iptables("--delete", rule)

    def _iptables(self, verb, rule):
        self._on_node("/usr/sbin/iptables", "--wait", verb, *rule.split())

    def _connection(self, timeout):
        return http.client.HTTPSConnection(
            node_config.ADDRESS, 6443, timeout=timeout, context=self._tls
        )

    def _send(self, connection, method, path, body, **headers):
        if connection.sock and select.select([connection.sock], [], [], 0)[0]:
            connection.close()  # the server has hung up
        if not connection.sock:
            self.inside(connection.connect).result()
        content = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers |= {"Authorization": f"Bearer {self._token}", "Content-Type": content}
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        response = connection.getresponse()
        if response.status >= 400:
            answer = response.read()
            raise urllib.error.HTTPError(path, response.status, answer, {}, io.BytesIO(answer))
        return response

    def _api_is_ready(self):
        with contextlib.suppress(OSError), self.open("GET", "/readyz"):
            return True

    def _prepare(self, lifeline):
        archive = images.archive()
        for name in ("bin", "cni", "logs"):
            (self.folder / name).mkdir(parents=True)
        for name, text in node_config.files(self.folder, secrets.token_hex()).items():
            (self.folder / name).write_text(text)
        (self.folder / "lifeline").symlink_to(lifeline)
        run("chown", "--recursive", "--no-dereference", f"{_UID}:{_UID}", self.folder)
        # The cluster's user may not enter the caller's home, where the cache is.
        copies = {
            path: f"bin/{path.name}" for path in (*servers().glob("kube*"), client("kubectl"))
        }
        copies |= {servers() / "etcd": "bin/etcd", archive: "images.tar"}
        copies |= {Path(__file__).with_name("node.sh"): "node.sh"}
        for source, name in copies.items():
            shutil.copy(source, self.folder / name)

    def _launch(self):
        # Only a process outside a user namespace may give it a whole range of IDs.
        with (
            subprocess.Popen(
                ["unshare", "--user", "sh", "-c", "echo; read -r _"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            ) as owner,
            (self.folder / "node.log").open("w") as log,
        ):
            owner.stdout.readline()
            for name in ("uid_map", "gid_map"):
                Path(f"/proc/{owner.pid}/{name}").write_text(f"0 {_UID} 65536")
            node = subprocess.Popen(
                [
                    *("nsenter", f"--target={owner.pid}", "--user", "--setuid=0", "--setgid=0"),
                    *("unshare", "--net", "--pid", "--mount", "--uts", "--ipc", "--mount-proc"),
                    *("--fork", "--kill-child", "bash", "node.sh"),
                    *(node_config.ADDRESS, node_config.POD_RANGE),
                ],
                cwd=self.folder,
                env={"PATH": "/usr/bin:/bin"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            children = Path(f"/proc/{node.pid}/task/{node.pid}/children")
            (self.folder / "init.pid").write_text(eventually(children.read_text))
            eventually(lambda: (self.folder / "up").exists() or node.poll() is not None, 600)

    def _on_node(self, *command, **options):
        enter = ("--user", "--setuid=0", "--setgid=0", "--mount", "--pid", "--net")
        return run("nsenter", f"--target={self._init}", *enter, *command, **options)

    def join_network(self):
        """Move this thread, and all that it starts from now on, onto the cluster's network."""
        with Path(f"/proc/{self._init}/ns/net").open("rb") as network:
            assert ctypes.CDLL(None).setns(network.fileno(), _CLONE_NEWNET) == 0

    @cached_property
    def _init(self):
        return int((self.folder / "init.pid").read_text())

    @cached_property
    def _token(self):
        return (self.folder / "tokens.csv").read_text().partition(",")[0]

    @cached_property
    def _tls(self):
        return ssl.create_default_context(cafile=self.folder / "pki/ca.crt")
