"""Playing a case on all three players, and finding the first difference that nothing explains."""

from contextlib import closing
from dataclasses import dataclass, field, replace

from tests.differential.allowances import OF_LANGGRAPH, OF_TWINS, false_alarms, without_extra_fork
from tests.differential.oracle import Oracle
from tests.differential.playing import Player
from tests.differential.turns import ABSENT, SNAPSHOTS, Difference, Turn, differences

GRACES = (0.01, 0.1, 0.5)


@dataclass
class Disagreement:
    action: int
    peer: str
    difference: Difference

    @property
    def kind(self):
        """What a smaller case must still show to count as the same disagreement."""
        found = self.difference
        return self.peer, (found.ours, found.theirs) if found.at("error") else found.path[0]

    def __str__(self):
        found = self.difference
        return (
            f"after action {self.action}, {found} differs\n"
            f"  foldgraph: {found.ours}\n  {self.peer}: {found.theirs}"
        )


@dataclass
class Comparison:
    """Foldgraph's actions beside those of one peer.

    Attributes:
        agreed: The turns that were compared to their end.
        excused: Each difference that an allowance explained. One that is stored in the thread is
            seen again after later actions, and stays excused while neither side of it changes.
        used: The names of the allowances that were needed.
        has_parted: Whether the two threads have gone different ways, so that the peer has left.
    """

    peer: str
    allowances: list
    agreed: list = field(default_factory=list)
    excused: list = field(default_factory=list)
    used: set = field(default_factory=set)
    has_parted: bool = False

    def unexplained(self, turn):
        """Take in a turn, and give its first difference that no allowance explains."""
        if isinstance(turn.ours.get("state"), str):
            return Difference(("state",), turn.ours["state"], "a thread must stay readable")
        parts = False
        if self.peer == "langgraph" and (aligned := without_extra_fork(turn)):
            turn, parts = replace(turn, ours=aligned), True
            self.used.add(without_extra_fork.__name__)
        for found in differences(turn.ours, turn.theirs):
            if found in self.excused:
                continue
            allowance = next((each for each in self.allowances if each.explains(turn, found)), None)
            if allowance is None:
                return found
            self.used.add(allowance.explains.__name__)
            parts |= allowance.parts
            if found.at(SNAPSHOTS):
                self.excused.append(found)
        self.has_parted = parts and "saver" in turn.case  # without one, the next run starts afresh
        if not parts:
            self.agreed.append(turn)
        return None


@dataclass
class Verdict:
    langgraph: Comparison = field(default_factory=lambda: Comparison("langgraph", OF_LANGGRAPH))
    twin: Comparison = field(default_factory=lambda: Comparison("its twin", OF_TWINS))
    disagreement: Disagreement | None = None
    raced: bool = False


def compare(case, plant=None, graces=GRACES, *, thorough=True):
    """Unless it is `thorough`, the twin plays only if LangGraph could not be compared to the end.

    Where tasks raced a failure, a disagreement counts only if more time does not cure it.
    """
    for grace in graces:
        with (
            closing(Player(case, grace, plant)) as player,
            closing(Oracle(case, grace, player)) as oracle,
            closing(Player(case | case.get("twin", {}), grace, plant)) as twin,
        ):
            verdict = _play(case, player, oracle, twin, thorough)
        if not (verdict.disagreement and verdict.raced):
            break
    return verdict


def _play(case, player, oracle, twin, thorough):
    verdict, ours = Verdict(), []

    def agrees(comparison, peer, number):
        action = case["script"][number]
        theirs = peer.play(action, number)
        if is_new := number == len(ours):
            ours.append(player.play(action, number))
        earlier = [*comparison.agreed]
        turn = Turn(case, action, ours[number], theirs, earlier, peer.world.exits, peer.raised)
        verdict.raced |= bool(turn.exits)
        found = comparison.unexplained(turn)
        if not found and is_new and (alarms := false_alarms(turn, player.warnings)):
            found = Difference(("warnings",), alarms, ABSENT)
        if found:
            verdict.disagreement = Disagreement(number, comparison.peer, found)
        return not found

    for comparison, peer in [(verdict.langgraph, oracle), (verdict.twin, twin)]:
        for number in range(len(case["script"])):
            if comparison.has_parted or not agrees(comparison, peer, number):
                break
        if verdict.disagreement or (len(comparison.agreed) == len(case["script"]) and not thorough):
            break
    return verdict
