"""Which Helm revision has made a pod template that the API server has stored."""

import json

import pytest

from tests.support.injection import workload
from truready.manifests.text.stream import Stream
from truready.operate.releases import revision_that_made

GOOD = {"env": [{"name": "A", "value": "1"}], "resources": {"limits": {"cpu": 0.5}}}
STORED = {"resources": {"limits": {"cpu": "500m"}}, "terminationMessagePolicy": "File"}
LACKS_ENV = {"resources": GOOD["resources"], "terminationMessagePolicy": "File"}


@pytest.mark.parametrize("annotations", [{}, {"kubectl.kubernetes.io/restartedAt": "today"}])
@pytest.mark.parametrize(
    ("revisions", "made"),
    [
        ([(GOOD, "superseded"), (LACKS_ENV, "superseded"), ({"image": "b"}, "deployed")], 1),
        ([(GOOD, "superseded"), (GOOD, "deployed"), (GOOD, "failed")], 2),
        ([(LACKS_ENV, "deployed"), (GOOD, "failed")], 2),
        ([({"image": "b"}, "deployed")], None),
    ],
)
async def test_the_revision_that_fits_best(revisions, made, annotations):
    template = workload(container=GOOD | STORED)["spec"]["template"]
    template["metadata"]["annotations"] = annotations

    async def read(number):
        return Stream(json.dumps(workload(container=revisions[number - 1][0])).encode(), "")

    history = {number: status for number, (_, status) in enumerate(revisions, 1)}
    assert await revision_that_made(template, "deployment/app", history, read) == made
