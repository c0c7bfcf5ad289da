"""A small chart on a real API server, for Helm and for `truready helm`. No pod of it runs."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import yaml

from tests.support.charts import binding, role, rule
from tests.support.injection import workload
from tests.support.programs import TRUREADY, helm, run

DEPLOYMENT = "an-operator"
#: For a release that is applied, and then passes with no pod.
OBSERVE = ("--image=a", "--observe")


def operator_templates(space):
    """A controller of Tasks, whose argument is the value `arg`."""
    container = {"image": "op:1.0.0", "args": ["--leader-elect", "{{ .Values.arg }}"]}
    rules = (
        rule(f"tasks.{space.group}", "get", "list", "watch", "update"),
        rule("leases.coordination.k8s.io", "get", "create", "update"),
    )
    objects = [
        workload(name=DEPLOYMENT, container=container),
        role(*rules),
        binding(home=space.name),
    ]
    return yaml.safe_dump_all(objects)


class Chart:
    def __init__(self, space, folder, text=None, major=4):
        self.space, self.folder, self.major = space, folder / "chart", major
        self.write("Chart.yaml", "{apiVersion: v2, name: op, version: 1.0.0}")
        self.write("templates/all.yaml", operator_templates(space) if text is None else text)
        self.flags = [f"--kubeconfig={space.cluster.kubeconfig}", f"--namespace={space.name}"]
        self._report = folder / "report.json"
        path = f"{helm(major).parent}:{TRUREADY.parent}:{os.environ['PATH']}"
        self.env = os.environ | {"PATH": path, "HELM_DATA_HOME": str(folder / "helm")}

    def write(self, name, text):
        text = text if isinstance(text, str) else yaml.safe_dump(text)
        text = text.replace("example.org", self.space.group)
        for webhook in ("stamps", "latches"):
            text = text.replace(f"name: {webhook}}}", f"name: {self.space.name}}}")
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def helm(self, verb, *flags):
        return run(helm(self.major), verb, "op", self.folder, *self.flags, *flags).stdout

    def harms(self):
        text = self.helm("template", "--set=next=2", "--include-crds")
        done = run(TRUREADY, "preflight", *self.flags, "-ojson", input=text, check=False)
        found = [f["code"] for f in json.loads(done.stdout)["findings"] if f["hurts"] == "will"]
        assert done.returncode == bool(found)
        return found

    def truready(self, *words, **options):
        """Run `truready helm` with these words, on this chart's cluster."""
        return run(TRUREADY, "helm", *self.flags, *words, env=self.env, check=False, **options)

    def one_command(self, *flags, ours=()):
        return self.truready("--image=a", *ours, *self._upgrade, *flags)

    @contextlib.contextmanager
    def started(self, *flags):
        """Yield the process of an upgrade, which has a process group of its own."""
        command = ["env", "--default-signal=HUP"]  # the tests may be running under nohup
        command += [TRUREADY, "helm", *self.flags, "--image=a", *self._upgrade, *flags]
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=self.env, start_new_session=True, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    @property
    def _upgrade(self):
        return "upgrade", "-i", "op", self.folder, f"--report={self._report}"

    def report(self):
        return json.loads(self._report.read_text())

    def history(self):
        listed = run(helm(self.major), "history", "op", *self.flags, "-ojson", check=False).stdout
        return [entry["status"] for entry in json.loads(listed or "[]")]

    def deployment(self):
        return self.space.get("Deployment", DEPLOYMENT)

    def argument(self):
        found = self.deployment()
        return found and found["spec"]["template"]["spec"]["containers"][0]["args"][1]

    def processes(self):
        """Return the command lines of all that work on this chart's release."""
        found = []
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                found.append(path.read_bytes())
        return [line for line in found if f"--namespace={self.space.name}".encode() in line]
