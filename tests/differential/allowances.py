"""Where the two libraries may differ: on purpose, by a defect of LangGraph's, or by a race.

An allowance looks at one turn. From a turn that it applies to onward, it either hides the part
that differs, so that the rest is still compared, or lets the case end at the next difference,
which may be limited to `only` some parts of what is seen.
"""

from collections.abc import Callable
from dataclasses import dataclass

SNAPSHOTS = ("state", "nested", "history")


@dataclass
class Allowance:
    applies: Callable
    hide: Callable | None
    only: tuple | None

    def excuses(self, part):
        return not self.hide and (self.only is None or part in self.only)


def allowance(hide=None, *, only=None):
    return lambda applies: Allowance(applies, hide, only)


def declared_in(*modules):
    return [
        each for module in modules for each in vars(module).values() if isinstance(each, Allowance)
    ]
