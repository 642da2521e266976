"""Reserved names."""

from typing import Final

from foldgraph.types import Interrupt, Send

__all__ = ["END", "START", "TAG_HIDDEN", "TAG_NOSTREAM", "Interrupt", "Send"]

START: Final = "__start__"
"""Where a run begins: edges from it choose the first nodes."""

END: Final = "__end__"
"""The target that schedules nothing."""

TAG_NOSTREAM: Final = "nostream"
"""Tag a chat model with this to keep its tokens out of the "messages" stream."""

TAG_HIDDEN: Final = "langsmith:hidden"
"""Tag a run with this to hide it in tracing tools."""
