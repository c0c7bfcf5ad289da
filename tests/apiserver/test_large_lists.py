"""A list is read in pages that fit the sidecar's memory, however large its objects are."""

import json

import pytest

from truready.kube.sidecar_api import SidecarApi
from truready_controller.kube import replies

#: Small ones come first, so the first page says nothing about the rest.
SIZES = [10] * 60 + [200_000] * 12 + [10] * 40


@pytest.mark.parametrize("only_metadata", [False, True])
async def test_every_object_is_read_once_and_no_large_page_is_parsed(
    space, monkeypatch, only_metadata
):
    for number, size in enumerate(SIZES):
        space.create("ConfigMap", f"c{number:03}", metadata={"annotations": {"a": "x" * size}})
    space.create("ConfigMap", "c999", data={"a": "x" * 900_000})
    parsed, parse = [], replies.parse

    def note(text, **options):
        parsed.append((len(json.loads(text)["items"]), len(text)))
        return parse(text, **options)

    monkeypatch.setattr(replies, "parse", note)
    async with await SidecarApi.connect("test", str(space.cluster.kubeconfig)) as api:
        path = space.path("ConfigMap")
        if only_metadata:
            found = [own async for page, _ in api.metadata_pages(path, {}) for own in page]
        else:
            found = [item["metadata"] async for item in api.items(path, at_once=50)]

    assert [own["name"] for own in found] == [*(f"c{n:03}" for n in range(len(SIZES))), "c999"]
    assert [size for count, size in parsed if count > 1 and size > 2**19] == []
    last_large = max(index for index, (_, size) in enumerate(parsed[:-1]) if size > 200_000)
    assert max(count for count, _ in parsed[last_large:]) > 4, "the pages grow again"
