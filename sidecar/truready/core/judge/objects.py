"""Gives each look at one check's objects to the signals that judge them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from truready.core.evidence import Item, Look, Row
from truready.core.judge import existing
from truready.core.judge.children import Children
from truready.core.judge.deletions import TERMINATING_CODE, Deletions
from truready.core.judge.existing import Existing
from truready.core.judge.new_work import NewWork
from truready.core.judge.setting import Setting, by_kind
from truready.core.judgement import Observation, Seen, Suspicion

#: At each look, the pods of at most this many children are read too.
_MOST_EXAMINED = 10


class ObjectsWatch:
    """One leader's effect on one check's objects. A trial has one, and its control another."""

    def __init__(self, check: str, setting: Setting) -> None:
        self._check, self._setting = check, setting
        self._existing, self._children = Existing(setting), Children(setting)
        self._new_work, self._deletions = NewWork(setting), Deletions(setting)
        self.look: Look | None = None
        #: The watch's age at the last look.
        self.seconds = 0.0
        self.observations: Sequence[Observation] = ()

    def take(self, look: Look, seconds: float, *, has_backlog: bool = False) -> None:
        self.look, self.seconds = look, seconds
        self._children.take(look, seconds)
        self._existing.take(look, seconds, {child.owner for child in self._children.restarting})
        self._new_work.take(look, seconds, has_backlog=has_backlog)
        self._deletions.take(look, seconds, has_backlog=has_backlog)
        self.observations = [
            replace(each, suspicion=each.suspicion and replace(each.suspicion, check=self._check))
            for signal in (self._existing, self._children, self._new_work, self._deletions)
            for each in signal.observations()
        ]
        if not look.ends:
            text = "no objects of its own could be found"
            self.observations = [Observation(existing.SIGNAL, Seen.NOTHING, text)]

    @property
    def to_examine(self) -> Sequence[Item]:
        """The children whose pods the next look should read."""
        return [*self._children.restarting, *self._new_work.starting][:_MOST_EXAMINED]

    @property
    def restarted(self) -> Sequence[Item]:
        return self._children.restarted

    def changes(self) -> Iterator[str]:
        yield from self._children.changes()
        yield from self._existing.changes()

    def rows(self) -> Iterator[Row]:
        old, new = (
            by_kind(look.items if look else ()) for look in (self._setting.before, self.look)
        )
        for kind in sorted(old.keys() | new.keys()):
            yield Row(kind, _in_words(old.get(kind, [])), _in_words(new.get(kind, [])))

    def showing(self, suspicion: Suspicion) -> Mapping[str, bool]:
        """Return, for each of the suspects that can be judged, whether it is still as bad."""
        if suspicion.step:
            return self.work_of(suspicion).showing(suspicion)
        is_own = suspicion.code in (existing.NOT_READY_CODE, existing.DELETED_CODE)
        return (self._existing if is_own else self._children).showing(suspicion)

    def work_of(self, suspicion: Suspicion) -> NewWork | Deletions:
        return self._deletions if suspicion.code == TERMINATING_CODE else self._new_work


def _in_words(items: Sequence[Item]) -> str:
    counts = {
        "good": sum(item.is_good for item in items),
        "broken": sum(item.is_broken for item in items),
        "Terminating": sum(item.is_terminating for item in items),
    }
    return ", ".join([str(len(items)), *(f"{n} {word}" for word, n in counts.items() if n)])
