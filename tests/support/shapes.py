"""A kubelet test tells its story in real time, so `make test` runs it in only one shape.

TRUREADY_TEST_ALL_SHAPES=1 runs the others too.
"""

import pytest


def other_shape(*values, **options):
    """Return parameters that only change a test's shape, such as its replicas or its Helm."""
    return pytest.param(*values, marks=pytest.mark.other_shape, **options)
