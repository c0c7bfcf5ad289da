"""All that the judge is told of the election and of the checks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from truready.core.events import Finding
from truready.core.readiness import Failure
from truready.core.settling import Queues, Settling
from truready.core.workload import RolloutId


@dataclass(frozen=True)
class Situation:
    #: None until the workload and the Lease have been seen, or cannot be.
    rollout: RolloutId | None = None
    #: When this pod was created, by the API server's clock.
    began: float = 0.0
    #: Tells this pod's present term from others. Empty while another pod does the work.
    term: str = ""
    #: Without a Lease, nothing shows when the controller should have begun its work.
    is_elected: bool = True
    #: A pod of an older revision leads, or will. Without a Lease, it works beside this one.
    has_older: bool = False
    #: Another pod of this revision leads.
    sibling_leads: bool = False
    newer: frozenset[str] = frozenset()
    outage: bool = False
    # How the controller is.
    is_well: bool = False
    #: Changes whenever the controller's process is known to have ended.
    process: object = None
    #: Until when this pod is known to have led. Infinite without a Lease.
    led_until: float = math.inf
    #: For how long a leader must stay well.
    settling: Settling = field(default_factory=lambda: Settling(0, 0))
    #: The last reading of each `progress` check.
    queues: tuple[Queues | None, ...] = ()
    #: What each `canary` check has last found.
    canaries: Mapping[str, Finding] = field(default_factory=dict)
    #: How a webhook does worse than the old pods', while that holds this pod back.
    webhook: Failure | None = None
    # With a handover.
    needs_proof: bool = False
    wants_trial: bool = False
    is_proven: bool = False
    #: The revisions that a trial protects.
    protected: frozenset[str] = frozenset()
    #: Its last trial was void, and the next may not start yet.
    is_void: bool = False
    #: This pod leads on trial.
    is_on_trial: bool = False
    #: The revision is recorded as failed, or is about to be.
    has_failed: bool = False
    #: The term of the old pod that leads, if one does.
    old_term: str = ""

    @property
    def shares_the_work(self) -> bool:
        """Whether an old pod may be doing the work that is seen.

        With no election, what is done while an old pod runs may be that pod's work.
        """
        return self.has_older and not self.is_elected
