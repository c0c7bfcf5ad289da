"""The configuration files of the one-node cluster."""

import json

from tests.support.images import BUSYBOX

POD_RANGE = "10.244.0.0/22"
ADDRESS = "10.200.0.1"


def files(folder, token):
    """Return each file's name and text."""
    kubeadm = {"apiVersion": "kubeadm.k8s.io/v1beta4"}
    documents = {
        "kubeadm.yaml": [
            kubeadm
            | {
                "kind": "InitConfiguration",
                "localAPIEndpoint": {"advertiseAddress": ADDRESS},
                "nodeRegistration": {"name": "node"},
            },
            kubeadm
            | {
                "kind": "ClusterConfiguration",
                "kubernetesVersion": "v1.34.0",  # or kubeadm would ask the internet
                "certificatesDir": f"{folder}/pki",
                "encryptionAlgorithm": "ECDSA-P256",
            },
        ],
        "kubeconfig": [_kubeconfig(folder, token)],
        "kubelet.json": [_kubelet(folder)],
        "cni/pods.conflist": [_network()],
    }
    return {name: "\n---\n".join(map(json.dumps, parts)) for name, parts in documents.items()} | {
        "tokens.csv": f"{token},admin,admin,system:masters\n",
        "containerd.toml": f"""
            version = 2
            root = "{folder}/containerd"
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{BUSYBOX}"
            cni.bin_dir = "/usr/lib/cni"
            cni.conf_dir = "{folder}/cni"
            # A user namespace has none of these.
            disable_cgroup = true
            disable_hugetlb_controller = true
            disable_apparmor = true
            restrict_oom_score_adj = true
        """,
    }


def _kubeconfig(folder, token):
    server = {"server": f"https://{ADDRESS}:6443", "certificate-authority": f"{folder}/pki/ca.crt"}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
    }


def _kubelet(folder):
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": f"{folder}/pki/ca.crt"}},
        "authorization": {"mode": "AlwaysAllow"},
        "resolvConf": "",
        "volumePluginDir": f"{folder}/volume-plugins",
        # Some tests crash one container many times, and would wait minutes for each restart.
        "crashLoopBackOff": {"maxContainerRestartPeriod": "10s"},
        "featureGates": {"KubeletCrashLoopBackOffMax": True, "KubeletInUserNamespace": True},
        # No cgroups, and no eviction because of how full the host's disk is.
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "localStorageCapacityIsolation": False,
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "1Mi"},
    }


def _network():
    bridge = {
        "type": "bridge",
        "isDefaultGateway": True,
        "hairpinMode": True,
        "ipam": {"type": "host-local", "subnet": POD_RANGE},
    }
    return {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}
