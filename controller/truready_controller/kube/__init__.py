"""What the library and the sidecar share of Kubernetes: a client, Lease records and a webhook.

Only `api`, `replies`, `transport`, `kubeconfigs` and `admission` need other packages.
"""

from collections.abc import Mapping
from typing import Any

Json = dict[str, Any]
Query = Mapping[str, str]

#: The seconds that a request may take.
TIMEOUT = 5.0
