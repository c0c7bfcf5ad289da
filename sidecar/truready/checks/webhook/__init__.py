"""`webhook`: whether this pod's webhooks take the existing objects that an old pod's take."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Self

from pydantic import Field, model_validator

from truready.core.policy.check import Check
from truready.core.policy.rules import Rule, both, key, matches, text, unset
from truready.core.policy.values import ANY, ObjectName, OnFailure, PortOrAny
from truready.runtime.jobs import Context, Job

MOST_NAMES = 16
_CONFIGURATIONS, _CONVERSIONS = key("configurations"), key("conversions")
#: A `tls` check has a key `webhook` too.
IS_WEBHOOK = both(key("webhook"), unset(key("tls")))

Names = Annotated[list[ObjectName], Field(min_length=1, max_length=MOST_NAMES)]


class WebhookCheck(Check):
    """The webhooks on this port take the existing objects that those of the old pods take."""

    kind = "webhook"
    asks_api = True
    #: It reads the objects with the controller's own rights.
    rules = (
        *(
            Rule(["get"], resource, names=names, namespaces="*", when=names)
            for resource, names in (
                ("validatingwebhookconfigurations.admissionregistration.k8s.io", _CONFIGURATIONS),
                ("mutatingwebhookconfigurations.admissionregistration.k8s.io", _CONFIGURATIONS),
                ("customresourcedefinitions.apiextensions.k8s.io", _CONVERSIONS),
            )
        ),
        Rule(["list", "watch"], "pods", when=IS_WEBHOOK),
        Rule(["get"], "services", when=matches(r"^\*$", text(key("webhook")))),
    )

    #: With "*", the webhooks are those whose Service selects the pod, on whichever port.
    webhook: PortOrAny
    #: Validating or mutating ones.
    configurations: Names | None = None
    #: CRDs that have a conversion webhook.
    conversions: Names | None = None
    on_failure: OnFailure = "gate"

    @model_validator(mode="after")
    def _has_something_to_ask(self) -> Self:
        if not (self.configurations or self.conversions or self.webhook == ANY):
            raise ValueError("a webhook check needs `configurations` or `conversions`")
        return self


def jobs(checks: Sequence[WebhookCheck], context: Context) -> Iterator[Job]:
    from truready.checks.webhook import reviews

    return reviews.jobs(checks, context)
