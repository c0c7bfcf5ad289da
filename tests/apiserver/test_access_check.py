"""The access check."""

import json

from tests.support.space import Space


def rule(group, resource, *verbs):
    return {"apiGroups": [group], "resources": [resource], "verbs": verbs}


def test_the_reason_names_what_is_denied(space, cluster, sidecar):
    other = Space(cluster)
    space.grant("app", rule("apps", "deployments/scale", "get"), rule("", "pods", "list"))
    other.grant("app", rule("apps", "deployments", "*"), home=space.name)
    both = [space.name, other.name]
    checks = [
        {"access": "pods", "verbs": ["list"]},
        {"access": "pods", "verbs": ["list"], "namespaces": ["*"], "name": "everywhere"},
        {"access": "deployments.apps/scale", "verbs": ["get", "patch"], "namespaces": both},
    ]
    car = sidecar(json.dumps({"checks": checks}))

    car.passes("/readyz/access/pods")
    car.fails_with(
        "may not list pods cluster-wide",
        f" patch deployments.apps/scale in {space.name}",
        f" get/patch deployments.apps/scale in {other.name}",
    )
    for place in (space, other):
        place.grant("app", rule("apps", "deployments/scale", "*"), home=space.name)
    car.passes("/readyz?exclude=everywhere")


def test_many_denials_clear_together(space, sidecar):
    verbs = [f"verb{letter}" for letter in "abcdefghijklmnop"]
    car = sidecar(json.dumps({"checks": [{"access": "pods", "verbs": verbs}]}))
    car.never_ready("/".join(verbs), seconds=2)
    space.grant("app", rule("", "pods", *verbs[:-1]))
    car.fails_with("may not verbp pods")
    space.grant("app", rule("", "pods", "*"))
    car.passes()
