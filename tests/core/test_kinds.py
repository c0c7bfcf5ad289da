"""Which kinds are a controller's own, by its account's rights."""

import pytest

from tests.support.charts import rule
from truready.core.rights import rights_of
from truready.core.work import kinds
from truready.core.work.kinds import Resource

SERVED = [
    Resource("widgets", "example.com/v1", has_status=True),
    Resource("notes", "example.com/v1"),
    Resource("certificates", "cert-manager.io/v1", has_status=True),
    Resource("monitors", "monitoring.io/v1"),
    Resource("deployments", "apps/v1", has_status=True),
    Resource("ingresses", "networking.k8s.io/v1", has_status=True),
    Resource("secrets", "v1"),
    Resource("events", "v1"),
]
STATUS = rule("widgets/status.example.com", "patch")


def plurals(found):
    return [each.plural for each in found]


@pytest.mark.parametrize(
    ("rules", "others", "own", "edited"),
    [
        ([STATUS], [], ["widgets"], []),
        ([rule("*/status.example.com", "update")], [], ["widgets"], []),
        ([rule("widgets.example.com", "update")], [], [], ["widgets"]),
        ([rule("notes.example.com", "patch")], [], ["notes"], []),
        ([rule("*.example.com", "*")], [], ["widgets", "notes"], []),
        ([rule("*.example.com", "*")], ["notes.example.com"], ["widgets"], ["notes"]),
        ([rule("*.example.com", "*")], ["*.example.com"], [], ["widgets", "notes"]),
        (
            [STATUS, rule("*.cert-manager.io", "*"), rule("monitors.monitoring.io", "update")],
            [],
            ["widgets"],
            ["certificates", "monitors"],
        ),
        ([rule("deployments/status.apps", "update")], [], [], []),
    ],
)
def test_a_kind_is_its_own_if_it_may_write_the_status(rules, others, own, edited):
    found = kinds.split_custom(SERVED, rights_of(rules), others)
    assert list(map(plurals, found)) == [own, edited]


def test_a_right_on_every_group_names_none():
    rights = rights_of([rule("*.*", "*"), STATUS, rule("secrets", "list")])
    assert kinds.written_groups(rights) == ["example.com"]
    assert plurals(kinds.possible_children(SERVED, rights)) == ["deployments", "secrets"]


def test_children_are_the_usual_kinds_and_then_whatever_it_may_create():
    made = ("ingresses.networking.k8s.io", "certificates.cert-manager.io", "events")
    rules = [*(rule(name, "create") for name in made), rule("secrets", "update")]
    found = kinds.possible_children(SERVED, rights_of(rules))
    assert plurals(found) == ["secrets", "certificates", "ingresses"]
