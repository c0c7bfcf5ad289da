import logging

import pytest

from truready.core.election import release


@pytest.fixture(autouse=True)
def quick_and_quiet(monkeypatch):
    monkeypatch.setattr(logging.getLogger("truready"), "disabled", True)
    # The simulated API takes ten times as long as a real one, and so may the looks between calls.
    monkeypatch.setattr(release, "WHILE_VACANT", 10 * release.WHILE_VACANT)
