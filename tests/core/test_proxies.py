"""Which servers $NO_PROXY spares, by the rules of Go's httpproxy."""

import json

import pytest

from truready.kube.command_api import with_proxy
from truready_controller.kube import kubeconfigs
from truready_controller.kube.credentials import Credentials
from truready_controller.kube.errors import CredentialsError


@pytest.mark.parametrize(
    ("host", "listed", "is_spared"),
    [
        ("a.example", "", False),
        ("a.example", "*", True),
        ("a.example", "b, EXAMPLE", True),
        ("a.example", ".a.example", False),
        ("ba.example", "a.example", False),
        ("a.example:6443", "*.example:6443", True),
        ("a.example", "a.example:6443", False),
        ("10.96.0.1", "10.0.0.0/8", True),
        ("11.96.0.1", "10.0.0.0/8", False),
        ("[::1]:6443", "", True),
    ],
)
def test_no_proxy(monkeypatch, host, listed, is_spared):
    monkeypatch.setenv("HTTPS_PROXY", "proxy:1")
    monkeypatch.setenv("NO_PROXY", listed)
    monkeypatch.delenv("no_proxy", raising=False)
    server = Credentials(f"https://{host}", "ns")
    assert with_proxy(server).proxy == (None if is_spared else "http://proxy:1")


def test_a_socks_proxy_is_refused_and_not_passed_over(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "socks5://u:secret@b")
    with pytest.raises(CredentialsError, match="the proxy is socks5"):
        with_proxy(Credentials("https://a.invalid", "ns"))


@pytest.mark.parametrize("own", ["", "own:1"])
async def test_a_controller_takes_only_its_kubeconfigs_proxy(monkeypatch, tmp_path, own):
    monkeypatch.setenv("HTTPS_PROXY", "proxy:1")
    config = {
        "clusters": [{"name": "a", "cluster": {"server": "https://a.invalid", "proxy-url": own}}],
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
    }
    (tmp_path / "config").write_text(json.dumps(config))
    found = await kubeconfigs.load(str(tmp_path / "config"), "a", {}, optional=False)
    assert found.proxy == (f"http://{own}" if own else None)
