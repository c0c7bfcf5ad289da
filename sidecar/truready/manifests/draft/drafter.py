"""Drafts for the workloads of one input."""

from collections.abc import Sequence
from difflib import get_close_matches

from truready.errors import InputError
from truready.manifests import shape
from truready.manifests.draft.bundle import Bundle
from truready.manifests.draft.handover import Choices
from truready.manifests.draft.policy import Draft
from truready.manifests.draft.subject import Subject
from truready.manifests.patch import Json
from truready.manifests.picking import label_of, pick
from truready.manifests.text.stream import Manifest, Stream


class Drafter:
    """`context` has objects that belong to the release but are not in `streams`, such as CRDs."""

    def __init__(
        self,
        streams: Sequence[Stream],
        context: Sequence[Stream],
        namespace: str | None,
        choices: Choices,
    ) -> None:
        self.bundle = Bundle((m for s in (*context, *streams) for m in s.manifests), namespace)
        self._choices = choices
        self._workloads = [manifest for _, manifest in pick(streams, ())]
        self._drafted: set[str] = set()
        #: Each overlay entry that has been tried, and whether any draft had its check.
        self._matched: dict[str, tuple[Json, bool]] = {}

    def subject(self, manifest: Manifest, container: str | None) -> Subject:
        def others() -> list[Subject]:
            return [self.subject(other, None) for other in self._workloads if other is not manifest]

        with manifest.blamed():
            shape.check_pod(manifest.data)
            return Subject(self.bundle, manifest.data, container, others)

    def draft(self, manifest: Manifest, container: str | None) -> Draft:
        with manifest.blamed():
            return Draft(self.subject(manifest, container), label_of(manifest), self._choices)

    def overlay(self, draft: Draft, entries: Sequence[Json]) -> None:
        self._drafted |= draft.checks.keys()
        for entry in entries:
            _, earlier = self._matched.get(repr(entry), (entry, False))
            self._matched[repr(entry)] = entry, draft.overlay(entry) or earlier

    def unmatched(self) -> list[str]:
        """Return warnings. A change that has missed its check raises InputError."""
        warnings = []
        for entry in (entry for entry, matched in self._matched.values() if not matched):
            name = str(entry.get("name") or "")
            if not name:
                raise InputError("each check in --policy needs a kind, or a drafted check's `name`")
            nearest = get_close_matches(name, self._drafted, n=1, cutoff=0)
            text = f"--policy names the check {name}, which no draft has"
            text += f"; the nearest is {nearest[0]}" if nearest else ""
            if not entry.get("drop"):
                raise InputError(text)
            warnings.append(text)
        return warnings
