"""The message of a failing seed."""

from pprint import pformat

from tests.differential.comparing import compare
from tests.differential.shrinking import shrink


def explain(label, case, disagreement):
    """The smallest case that shows `disagreement`, in a form that can be pasted and run."""

    def still_fails(smaller):
        nonlocal disagreement
        try:
            found = compare(smaller).disagreement
        except (KeyError, ValueError):  # it no longer describes a graph that compiles
            return False
        if same := found is not None and found.kind == disagreement.kind:
            disagreement = found
        return same

    case = shrink(case | {"script": case["script"][: disagreement.action + 1]}, still_fails)
    return (
        f"{label}: {disagreement}\n\nfrom tests.differential.comparing import compare\n"
        f"case = {pformat(case, width=100, sort_dicts=False, compact=True)}\n"
        "print(compare(case).disagreement)"
    )
