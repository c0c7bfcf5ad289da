"""The plugins that the config can choose."""

from collections.abc import Callable

from truready_controller.reference.config import ConfigError
from truready_controller.reference.plugins.base import Host, Plugin
from truready_controller.reference.plugins.grpc_call import GrpcPlugin
from truready_controller.reference.plugins.pod import PodPlugin

_KNOWN: dict[str, Callable[[object, Host], Plugin]] = {"pod": PodPlugin, "grpc": GrpcPlugin}


def load_plugins(host: Host) -> dict[str, Plugin]:
    if not host.config.plugins:
        raise ConfigError(f"no plugin is enabled: choose from {', '.join(_KNOWN)}")
    plugins = {}
    for name, settings in host.config.plugins.items():
        if name not in _KNOWN:
            raise ConfigError(f"there is no plugin {name}: choose from {', '.join(_KNOWN)}")
        try:
            plugins[name] = _KNOWN[name](settings or {}, host)
        except ConfigError as error:
            raise ConfigError(f"plugin {name}: {error}") from error
    return plugins
