"""Opens the sidecar's HTTP port before anything else is imported.

kubelet probes a container as soon as it runs. A refusal would cost the pod a whole period, where a
connection that waits in the kernel's queue is answered the moment that the checks pass.
"""

import contextlib
import os
import socket

_opened: list[socket.socket] = []


def listen() -> None:
    """Open the HTTP port before the slow imports, so that kubelet's first probe is not refused.

    A pod's port comes as `:PORT` in this variable. `run` reports any error, when it tries.
    """
    host, _, port = os.environ.get("TRUREADY_HTTP", "").partition(":")
    if not host:
        both = socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both else socket.AF_INET
        with contextlib.suppress(OSError, ValueError, OverflowError):
            _opened.append(
                socket.create_server(("", int(port)), family=family, dualstack_ipv6=both)
            )


def take(host: str, port: int) -> socket.socket | None:
    """Return the socket if it is the one that is wanted. A flag may have overruled the variable."""
    for opened in _opened:
        _opened.clear()
        if not host and opened.getsockname()[1] == port:
            return opened
        opened.close()
    return None
