"""How many schedules are run. The usual number is enough to find each rule that tests break."""

import os

_TIMES = 5 if os.environ.get("TRUREADY_TEST_ALL_SEEDS") else 1
ROLLOUTS, FAILOVERS = 200 * _TIMES, 2000 * _TIMES
EACH_RELEASE, FAULTY_RELEASES = _TIMES, 24 * _TIMES
