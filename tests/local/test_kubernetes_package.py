"""What the `kubernetes` package gets wrong, and truready therefore does itself.

tests/apiserver/test_kubeconfigs.py holds truready's own code against kubectl. When a test here
fails, the package has been mended, and that part of truready's code can be deleted.
"""

import base64
import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from kubernetes.client.configuration import Configuration
from kubernetes.client.exceptions import ApiException
from kubernetes.config import ConfigException, load_kube_config, load_kube_config_from_dict
from kubernetes.stream.ws_client import portforward_call


def kubeconfig(name, user=()):
    return {
        "clusters": [{"name": name, "cluster": {"server": f"https://{name}.invalid"}}],
        "users": [{"name": name, "user": {"as": "someone", **dict(user)}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    }


def merged(folder, *texts):
    for number, text in enumerate(texts):
        (folder / str(number)).write_text(text)
    paths = ":".join(str(folder / str(number)) for number in range(len(texts)))
    load_kube_config(paths, client_configuration=(found := Configuration()), persist_config=False)
    return found


def test_it_takes_the_last_files_context_where_kubectl_takes_the_first(tmp_path):
    texts = (json.dumps(kubeconfig(name)) for name in ("first", "last"))
    assert merged(tmp_path, *texts).host == "https://last.invalid"


def test_it_refuses_an_empty_file_that_kubectl_passes_over(tmp_path):
    with pytest.raises(ConfigException, match="empty"):
        merged(tmp_path, "# nothing yet\n", json.dumps(kubeconfig("a")))


def logged_in(script):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable}
    config = kubeconfig("a", {"exec": plugin | {"args": ["-c", script]}})
    load_kube_config_from_dict(config, client_configuration=(found := Configuration()))
    return found


def test_it_goes_on_as_nobody_when_a_login_plugin_fails():
    assert logged_in("raise SystemExit(1)").api_key == {}


def test_it_hides_a_login_plugins_prompt_when_the_output_is_piped(capfd):
    answer = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
    text = json.dumps(answer | {"status": {"token": "t"}})
    found = logged_in(f"import sys; print('open this page', file=sys.stderr); print({text!r})")
    assert list(found.api_key.values()) == ["Bearer t"]
    assert "open this page" not in capfd.readouterr().err


def test_it_copies_a_client_key_into_a_file_that_outlasts_a_signal(tmp_path):
    config = kubeconfig("a", {"client-key-data": base64.b64encode(b"the key").decode()})
    load_kube_config_from_dict(config, "a", found := Configuration(), temp_file_path=str(tmp_path))
    assert Path(found.key_file).read_text() == "the key"


def test_its_port_forward_drops_impersonation():
    headers = {"authorization": "Bearer t", "Impersonate-User": "someone"}
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as threads:
        server.settimeout(60)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/portforward?ports=1"
        call = threads.submit(portforward_call, Configuration(), "GET", url, headers=headers)
        with server.accept()[0] as peer:
            request = peer.recv(4096).decode()
        with pytest.raises(ApiException):
            call.result()
    assert "Bearer t" in request
    assert "someone" not in request
