"""The signal "children": what a release does to what objects at rest own.

A good release may restart a workload, replace it, or rewrite and drop other children. That is only
reported. It may not delete a workload or a volume claim with nothing in its place, make a
workload's pods crash, or create and delete one child again and again.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from truready.core.evidence import FIRST_PASS, Item, Look
from truready.core.judge.items import CLAIMS, PODS, RUNNERS, WORKLOADS
from truready.core.judge.setting import (
    BIRTH,
    LASTING,
    Setting,
    by_kind,
    counted,
    is_widespread,
    named,
    suspect,
    verb,
)
from truready.core.judgement import Observation, Seen, Suspicion

SIGNAL = "children"
DELETED_CODE = "WorkloadsDeleted"
CRASH_CODE = "WorkloadsCrash"
CHURN_CODE = "ChildrenChurn"

#: A child churns once new ones of its name have gone in this many looks, the last one lately.
_CHURN_LOOKS, _LATELY = 4, 20.0
#: An object that got a child this many seconds before the picture makes children all the time.
_BUSY = 120.0
#: A restarted workload is back once it has been whole for this many seconds. A pod that has no
#: readiness probe is Ready until it crashes.
_STEADY = 10.0
#: What a name has from `generateName`, a hash or a counter.
_SUFFIX = re.compile(r"-(?:\d+|[a-z0-9]{5}|[a-z0-9]{8,10})$")


@dataclass
class _Restart:
    child: Item
    #: The last time at which it was not whole, and since when its pods have crashed.
    unsettled_at: float
    crashing_since: float | None = None
    crash: str = ""
    is_back: bool = False


class Children:
    """Takes the looks of one watch, each with the watch's age in seconds."""

    def __init__(self, setting: Setting) -> None:
        before = setting.before
        self._setting, self._look, self._seconds = setting, before, 0.0
        self._owners = setting.well
        self._restarts: dict[str, _Restart] = {}
        #: By owner: what it has lost, and since when.
        self._lost: dict[str, tuple[Item, float]] = {}
        #: The children that were made in this watch, and are still there.
        self._made: dict[str, Item] = {}
        #: By owner, kind and name: each time that such a child was seen to have gone again.
        self._turnover: dict[tuple[str, str, str], list[float]] = defaultdict(list)
        #: By a verb such as "deleted": the children, by UID.
        self._changes: dict[str, dict[str, Item]] = defaultdict(dict)

    def take(self, look: Look, seconds: float) -> None:
        self._look, self._seconds = look, seconds
        made, lost = dict[str, Item](), dict[str, tuple[Item, float]]()
        for owner in filter(self._is_at_rest, self._owners):
            gone, come = self._compare(owner)
            made |= {child.uid: child for child in come if not self._is_busy(owner, child.kind)}
            if child := _not_replaced(gone, come):
                lost[owner.uid] = child, self._lost.get(owner.uid, (child, seconds))[1]
        went = (child for uid, child in self._made.items() if uid not in made)
        for key in {(child.owner, child.kind, _SUFFIX.sub("", child.name)) for child in went}:
            self._turnover[key].append(seconds)
        self._made, self._lost = made, lost
        self._follow_restarts()

    @property
    def restarting(self) -> Sequence[Item]:
        """The workloads and pods that the release has restarted, and that are not yet back."""
        return [each.child for each in self._restarts.values() if not each.is_back]

    @property
    def restarted(self) -> Sequence[Item]:
        return list(self._changes["restarted"].values())

    def observations(self) -> Iterator[Observation]:
        yield from self._losses()
        yield from self._churn()
        crashing = {uid: r for uid, r in self._restarts.items() if r.crashing_since is not None}
        for kind, items in by_kind(each.child for each in crashing.values()).items():
            first = min((crashing[item.uid] for item in items), key=lambda r: r.crashing_since or 0)
            text = f"the new pods of {counted(len(items), kind)} fail {named(items)}: {first.crash}"
            yield self._suspect(CRASH_CODE, text, items, since=first.crashing_since or 0)
        for kind, items in by_kind(c for c in self.restarting if c.uid not in crashing).items():
            text = f"{counted(len(items), kind, 'restarted')} {verb(len(items), 'is', 'are')}"
            yield Observation(SIGNAL, Seen.WATCHING, f"{text} not yet back {named(items)}")

    def showing(self, suspicion: Suspicion) -> Mapping[str, bool]:
        """Return, for each of the suspects that can be judged by now, whether it is still worse."""
        if suspicion.code == CRASH_CODE:
            return {uid: uid in self._restarts and self._fails(uid) for uid in suspicion.uids}
        owners = [o.uid for o in self._owners if o.uid in suspicion.uids and self._is_at_rest(o)]
        if suspicion.code == DELETED_CODE:
            return {uid: uid in self._lost for uid in owners}
        churning = {owner for (owner, _, _), times in self._turnover.items() if len(times) > 1}
        return {uid: uid in churning for uid in owners if self._seconds >= FIRST_PASS}

    def changes(self) -> Iterator[str]:
        for done in ("restarted", "deleted", "rewritten", "created"):
            for kind, items in by_kind(self._changes[done].values()).items():
                were = verb(len(items), "was", "were")
                yield f"{counted(len(items), kind)} {were} {done} {named(items)}"

    def _is_at_rest(self, was: Item) -> bool:
        """Whether its children should stay. Those of an object that has finished may go."""
        now = self._look.get(was.uid)
        is_same = now is not None and now.content == was.content
        return bool(now and is_same and not (now.is_terminating or now.has_finished))

    def _is_busy(self, owner: Item, kind: str) -> bool:
        before = self._setting.before
        return owner.uid not in self._setting.disturbed and any(
            child.created > max(owner.created + BIRTH, before.at - _BUSY)
            for child in before.children_of(owner)
            if child.kind == kind
        )

    def _compare(self, owner: Item) -> tuple[list[Item], list[Item]]:
        """Note what has become of an object's children. Return those that went, and that came."""
        before, look = self._setting.before, self._look
        had = {c.uid: c for c in before.children_of(owner) if not c.is_terminating}
        has = {c.uid: c for c in look.children_of(owner) if not c.is_terminating}
        gone = [c for uid, c in had.items() if look.covers(c) and not _lives(look.get(uid))]
        come = [c for uid, c in has.items() if before.covers(c) and not before.get(uid)]
        for now in (has[uid] for uid in had.keys() & has.keys()):
            if now.template != had[now.uid].template and now.kind in WORKLOADS:
                self._note_restart(now, is_awaited=bool(had[now.uid].is_settled))
            elif now.content != had[now.uid].content:
                self._changes["rewritten"][now.uid] = now
        replaced = {child.kind for child in gone} & {child.kind for child in come}
        for child in (child for child in come if not self._is_busy(owner, child.kind)):
            if child.kind in RUNNERS and any(each.kind in RUNNERS for each in gone):
                serves = child.kind in WORKLOADS or (child.kind == PODS and owner.is_good)
                self._note_restart(child, is_awaited=serves)
            else:
                self._changes["created"][child.uid] = child
        for child in (child for child in gone if not self._is_busy(owner, child.kind)):
            if child.kind in replaced and child.kind in RUNNERS:
                self._changes["deleted"].pop(child.uid, None)
            else:
                self._changes["deleted"][child.uid] = child
        return gone, come

    def _note_restart(self, child: Item, *, is_awaited: bool) -> None:
        self._changes["restarted"][child.uid] = child
        if is_awaited:
            self._restarts.setdefault(child.uid, _Restart(child, self._seconds))

    def _follow_restarts(self) -> None:
        for uid, restart in list(self._restarts.items()):
            now, was = self._look.get(uid), self._setting.before.get(uid)
            if not (now and _lives(now)) or (was and was.template == now.template):
                del self._restarts[uid]  # it has been replaced again, or put back
            elif now.crash:
                restart.crash, restart.unsettled_at = now.crash, self._seconds
                restart.is_back = False
                if restart.crashing_since is None:
                    restart.crashing_since = self._seconds
            elif now.is_settled is False or (now.is_settled is None and not restart.is_back):
                restart.unsettled_at, restart.is_back = self._seconds, False
            elif self._seconds - restart.unsettled_at >= _STEADY:
                restart.is_back, restart.crashing_since = True, None

    def _fails(self, uid: str) -> bool:
        return not self._restarts[uid].is_back

    def _losses(self) -> Iterator[Observation]:
        for kind, items in by_kind(o for o in self._owners if o.uid in self._lost).items():
            children = [self._lost[owner.uid][0] for owner in items]
            what = counted(len(children), children[0].kind)
            text = f"{what} of unchanged {kind} {verb(len(children), 'was', 'were')} deleted, with"
            text += f" nothing in {verb(len(children), 'its', 'their')} place {named(children)}"
            since = min(self._lost[owner.uid][1] for owner in items)
            yield self._suspect(DELETED_CODE, text, items, since=since)

    def _churn(self) -> Iterator[Observation]:
        lately = self._seconds - _LATELY
        active = {key: times for key, times in self._turnover.items() if times[-1] > lately}
        churning = {o: kind for (o, kind, _), times in active.items() if len(times) >= _CHURN_LOOKS}
        for kind, items in by_kind(o for o in self._owners if o.uid in churning).items():
            text = f"{churning[items[0].uid]} are created and deleted again and again, for"
            text += f" {counted(len(items), kind, 'unchanged')} {named(items)}"
            yield self._suspect(CHURN_CODE, text, items, since=-LASTING)
        if active and not churning:
            text = f"it has created and deleted {next(iter(active))[1]}, which may go on"
            yield Observation(SIGNAL, Seen.WATCHING, text)

    def _suspect(self, code: str, text: str, items: Sequence[Item], since: float) -> Observation:
        before, kind = self._setting.before, items[0].kind
        among = sum(item.kind == kind and not item.is_broken for item in before.items) or len(items)
        has_lasted = self._seconds - since >= LASTING
        # What happens to one object may be a user's doing. Only a control can tell.
        if has_lasted and not (self._setting.has_control or is_widespread(len(items), among)):
            return Observation(SIGNAL, Seen.INCONCLUSIVE, text)
        # Churn that the old revision shares is no outage, and so holds nothing back.
        among = 0 if code == CHURN_CODE else among
        return suspect(SIGNAL, code, text, items, has_lasted=has_lasted, among=among)


def _lives(item: Item | None) -> bool:
    return item is not None and not item.is_terminating


def _not_replaced(gone: Sequence[Item], come: Sequence[Item]) -> Item | None:
    """Return a workload or a volume claim that has gone with nothing in its place."""
    for kinds, substitutes in ((WORKLOADS, RUNNERS), ((CLAIMS,), (CLAIMS,))):
        if not any(child.kind in substitutes for child in come):
            for child in (child for child in gone if child.kind in kinds):
                return child
    return None
