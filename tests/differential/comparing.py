"""Playing a case on both libraries, and finding their first disagreement."""

import copy
import tempfile
from dataclasses import dataclass, field

from tests.differential import defects, deliberate
from tests.differential.alarms import false_alarms
from tests.differential.allowances import declared_in
from tests.differential.playing import Player
from tests.differential.turns import Turn

ALLOWANCES = declared_in(deliberate, defects)
GRACES = (0.01, 0.1, 0.5)


@dataclass
class Disagreement:
    action: int
    path: tuple
    ours: object
    theirs: object

    @property
    def kind(self):
        """What a smaller case must still show to count as the same disagreement."""
        if self.path == ("error",):
            return self.ours, self.theirs
        return self.path[0]

    def __str__(self):
        where = "".join(f"[{part!r}]" for part in self.path)
        return (
            f"after action {self.action}, {where} differs\n"
            f"  foldgraph: {self.ours}\n  langgraph: {self.theirs}"
        )


@dataclass
class Verdict:
    """`agreed` are the turns that were the same; `excuses` the allowances that ended the case."""

    agreed: list = field(default_factory=list)
    excuses: list = field(default_factory=list)
    disagreement: Disagreement | None = None
    raced: bool = False


def compare(case, graces=GRACES):
    """Where tasks raced a failure, a disagreement counts only if more time does not cure it."""
    for grace in graces:
        with tempfile.TemporaryDirectory() as folder:
            players = [Player(name, case, folder, grace) for name in ("foldgraph", "langgraph")]
            verdict = _play_both(case, *players)
        if not (verdict.disagreement and verdict.raced):
            break
    return verdict


def _play_both(case, ours, theirs):
    verdict, in_force = Verdict(), []
    for number, action in enumerate(case["script"]):
        seen = ours.play(action, number), theirs.play(action, number)
        turn = Turn(case, action, *seen, [*verdict.agreed], theirs.world.exits, theirs.error)
        verdict.raced |= bool(turn.exits)
        in_force += [(each, turn) for each in ALLOWANCES if each.applies(turn)]
        if difference := first_difference(*(_visible(each, in_force) for each in seen)):
            found = Disagreement(number, *difference)
            verdict.excuses = [a.applies.__name__ for a, _ in in_force if a.excuses(found.path[0])]
            verdict.disagreement = None if verdict.excuses else found
            break
        if alarms := false_alarms(turn, ours.warnings):
            verdict.disagreement = Disagreement(number, ("warnings",), alarms, [])
            break
        verdict.agreed.append(turn)
    return verdict


def _visible(seen, in_force):
    seen = copy.deepcopy(seen)
    for allowance, cause in in_force:
        if allowance.hide:
            allowance.hide(cause, seen)
    return seen


def first_difference(ours, theirs, path=()):
    if ours == theirs:
        return None
    if isinstance(ours, dict) and isinstance(theirs, dict) and ours.keys() == theirs.keys():
        key = next(key for key in ours if ours[key] != theirs[key])
        return first_difference(ours[key], theirs[key], (*path, key))
    if isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        at = next(at for at, each in enumerate(ours) if each != theirs[at])
        return first_difference(ours[at], theirs[at], (*path, at))
    return path, ours, theirs
