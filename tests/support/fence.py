"""What the fence should decide. The simulation uses this, and a real API server is held to it."""

from truready.core.election.record import RELEASED
from truready_controller.kube.holds import BARRED, FORMAT, NEXT, Hold


def fence_allows(annotations, old, new, changes=None):
    is_marked = (annotations | (changes or {})).get(RELEASED) != annotations.get(RELEASED)
    if old == new or annotations.get(FORMAT) != "1" or (is_marked and not new.holder):
        return True

    def live(key):
        holds = filter(None, map(Hold.read, annotations.get(key, "").split(",")))
        return [h for h in holds if h.mode == "forced" and new.renewed[:19] < h.until[:19]]

    writer = new.holder or old.holder
    is_barred = any(bar.covers(writer) for bar in live(BARRED))
    return all(hold.covers(writer) for hold in live(NEXT)) and not is_barred
