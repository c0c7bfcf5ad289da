"""An exec liveness probe that fails only when the sidecar answers 503.

With an httpGet probe, a sidecar that is down would get a healthy controller killed. This file
needs only the standard library, so it can be copied into any image that has Python.
"""

import http.client
import os
import sys

TIMEOUT = 3.0


def main() -> int:
    host, _, port = os.environ.get("TRUREADY_HTTP", ":15480").rpartition(":")
    try:
        sidecar = http.client.HTTPConnection(
            host.strip("[]") or "localhost", int(port), timeout=TIMEOUT
        )
        sidecar.request("GET", "/livez")
        response = sidecar.getresponse()
        # kubelet copies a failed exec probe's output into the pod's events.
        sys.stdout.buffer.write(response.read(4096))
    except (OSError, ValueError, http.client.HTTPException) as error:
        print(f"no answer from the truready sidecar, so no reason to restart: {error}")
        return 0
    return int(response.status == http.HTTPStatus.SERVICE_UNAVAILABLE)


if __name__ == "__main__":
    sys.exit(main())
