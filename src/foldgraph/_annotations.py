"""Reading annotations that may name something which exists only for type checkers.

Since Python 3.14 an annotation is evaluated when it is first read, and such a name then raises
`NameError`. These functions give what `from __future__ import annotations` would have left.
"""

import inspect
import sys
from typing import Any


def signature_of(function: Any) -> inspect.Signature:
    """`inspect.signature`. If an annotation cannot be evaluated, all are given as text."""
    try:
        return inspect.signature(function)
    except NameError:
        if sys.version_info >= (3, 14):
            from annotationlib import Format

            return inspect.signature(function, annotation_format=Format.STRING)
        raise


def annotations_of(cls: type) -> dict[str, Any]:
    """A class's own annotations. Those that cannot be evaluated are forward references."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format, get_annotations

        return get_annotations(cls, format=Format.FORWARDREF)
    return inspect.get_annotations(cls)
