"""`make test-go-oldest`: the Go modules' own tests, on the oldest libraries. It needs gcc."""

import pytest

from tests.support import go


@pytest.mark.timeout(1800)  # a fresh machine compiles controller-runtime
def test_its_own_tests_pass_on_the_oldest_libraries(cluster):
    log = go.test_oldest(TRUREADY_TEST_KUBECONFIG=str(cluster.kubeconfig))
    assert "--- PASS" in log
    assert "--- SKIP" not in log
