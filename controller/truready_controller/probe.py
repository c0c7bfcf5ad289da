"""An exec liveness probe that fails only when the sidecar answers 503.

With an httpGet probe, a sidecar that is down would get a healthy controller killed. This file
needs only the standard library, so it can be copied into any image that has Python.

With --start it is the sidecar's own startup probe, which keeps the controller from starting. That
is no httpGet either, since Istio would point it at a proxy that starts after the sidecar.
"""

import http.client
import os
import sys
import time

TIMEOUT = 3.0
#: With --start: the seconds for which the sidecar holds a failing answer, and may be starting.
START_WAIT = 5.0
_ERRORS = (OSError, ValueError, http.client.HTTPException)


def main() -> int:
    if sys.argv[1:] == ["--start"]:
        return _may_start()
    try:
        return int(_ask("/livez", TIMEOUT) == http.HTTPStatus.SERVICE_UNAVAILABLE)
    except _ERRORS as error:
        print(f"no answer from the truready sidecar, so no reason to restart: {error}")
        return 0


def _may_start() -> int:
    deadline = time.monotonic() + START_WAIT
    while True:
        try:
            status = _ask(f"/startable?wait={START_WAIT:g}s", START_WAIT + TIMEOUT)
        except _ERRORS as error:
            if time.monotonic() > deadline:
                print(f"no answer from the truready sidecar yet: {error}")
                return 1
            time.sleep(0.05)
        else:
            return int(status == http.HTTPStatus.SERVICE_UNAVAILABLE)


def _ask(path: str, timeout: float) -> int:
    host, _, port = os.environ.get("TRUREADY_HTTP", ":15480").rpartition(":")
    sidecar = http.client.HTTPConnection(
        host.strip("[]") or "localhost", int(port), timeout=timeout
    )
    sidecar.request("GET", path)
    response = sidecar.getresponse()
    # kubelet copies a failed exec probe's output into the pod's events.
    sys.stdout.buffer.write(response.read(4096))
    return response.status


if __name__ == "__main__":
    sys.exit(main())
