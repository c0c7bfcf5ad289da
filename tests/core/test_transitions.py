"""The diagram in the manual is the state machine in the code."""

import re
from typing import get_args

from tests.support.programs import ROOT
from truready.core.election.trial import TRANSITIONS, State

PAGE = (ROOT / "docs/formats.md").read_text()
DIAGRAM = re.search(r"(?s)stateDiagram-v2\n(.*?)```", PAGE)[1]


def drawn():
    """An arrow from a box of states stands for one from each of them."""
    boxes = {
        name: re.findall(r"[A-Z]\w+", re.sub(r":.*", "", body))
        for name, body in re.findall(r"(?s)state (\w+) \{(.*?)\}", DIAGRAM)
    }
    return {
        (source, target, label.replace(" ", "_"))
        for start, target, label in re.findall(r"(\w+) --> (\w+): (.*)", DIAGRAM)
        for source in boxes.get(start, [start])
    }


def test_the_diagram_has_every_transition_and_no_other():
    coded = {
        (source.__name__, target.__name__, transition.__name__)
        for source, transitions in TRANSITIONS.items()
        for transition in transitions
        for target in get_args(transition.__annotations__["return"])
        if target is not type(None)
    }
    assert drawn() == coded


def test_the_manual_describes_every_state():
    described = set(re.findall(r"(?m)^\| `([A-Z]\w+)` \|", PAGE))
    assert described >= {state.__name__ for state in get_args(State)}
