"""Making many containers at once without waking the cycle collector.

Thousands of new containers, none of them garbage, set the collector off again and again, and soon
over the whole heap. That took a quarter of a long chat's turn, and most of a step that validates a
long list.
"""

import gc
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def uncollected(make: Callable[..., T], *args: Any) -> T:
    """`make(*args)`, with the collector paused."""
    # Whoever finds it paused leaves it alone, or two threads could leave it paused for good.
    if not gc.isenabled():
        return make(*args)
    try:
        gc.disable()
        return make(*args)
    finally:
        gc.enable()
