"""Small things that packages written for LangGraph import, and that foldgraph has no use for."""

from collections.abc import Callable
from enum import Enum
from types import GenericAlias
from typing import Any, Final, TypeVar

from typing_extensions import TypedDict

from foldgraph._current import CURRENT_ATTEMPT
from foldgraph._engine.configs import DEFAULT_RECURSION_LIMIT, merge
from foldgraph._extras import ambient_langchain_config
from foldgraph._storage.ids import Namespace
from foldgraph.channels._value import overwritten
from foldgraph.channels.base import MISSING
from foldgraph.compat._constants import CONF
from foldgraph.runtime import Runtime

__version__: Final = "1.3.6"
"""The release of LangGraph that foldgraph matches."""

StateT_co = TypeVar("StateT_co", covariant=True)
StateT_contra = TypeVar("StateT_contra", contravariant=True)
NodeInputT = TypeVar("NodeInputT")
StateSchema = TypeVar("StateSchema")
RunnableLike = Callable[..., Any] | Any
StateLike = Any
DEFAULT_RUNTIME: Final[Runtime[Any]] = Runtime()
Conn = Any


class StateNode:
    """Annotates something that `add_node` takes."""

    __class_getitem__: Any = classmethod(GenericAlias)


class DeprecatedKwargs(TypedDict):
    """Annotates `**kwargs` that take only older names of arguments."""


class ErrorCode(Enum):
    """The names of LangGraph's troubleshooting pages."""

    GRAPH_RECURSION_LIMIT = "GRAPH_RECURSION_LIMIT"
    INVALID_CONCURRENT_GRAPH_UPDATE = "INVALID_CONCURRENT_GRAPH_UPDATE"
    INVALID_GRAPH_NODE_RETURN_VALUE = "INVALID_GRAPH_NODE_RETURN_VALUE"
    MULTIPLE_SUBGRAPHS = "MULTIPLE_SUBGRAPHS"
    INVALID_CHAT_HISTORY = "INVALID_CHAT_HISTORY"


def create_error_message(*, message: str, error_code: ErrorCode) -> str:
    """`message`, followed by the name of its kind."""
    return f"{message} [{error_code.value}]"


class TaskNotFound(Exception):
    """Never raised here."""


class UnknownInterruptError(Exception):
    """Never raised here: an answer that nothing waits for is an "unused-answer" warning."""


class TranscriptConflictError(Exception):
    """Never raised here."""


class InvalidModuleError(Exception):
    """Never raised here."""


class StreamTransformer:
    """The base of a package's v3 transformers. They can be made, but no stream here calls them."""

    requires_async = supports_sync = before_builtins = False
    required_stream_modes: tuple[str, ...] = ()

    def __init__(self, scope: tuple[str, ...] = ()) -> None:
        self.scope = scope


class LangGraphDeprecationWarning(DeprecationWarning):
    """Never issued here. Programs name it, and its subclasses, in warning filters."""


class LangGraphDeprecatedSinceV05(LangGraphDeprecationWarning):
    pass


class LangGraphDeprecatedSinceV10(LangGraphDeprecationWarning):
    pass


class LangGraphDeprecatedSinceV11(LangGraphDeprecationWarning):
    pass


class LangGraphDeprecatedSinceV13(LangGraphDeprecationWarning):
    pass


def ensure_config(*configs: Any) -> dict[str, Any]:
    """The surrounding config with `configs` on top, and a default for each missing entry."""
    defaults: dict[str, Any] = {"tags": [], "metadata": {}, "callbacks": None}
    return defaults | {"recursion_limit": DEFAULT_RECURSION_LIMIT} | merge(_surrounding(), *configs)


def _surrounding() -> Any:
    attempt = CURRENT_ATTEMPT.get()
    return ambient_langchain_config() or (attempt and attempt.config)


def _get_overwrite(write: Any) -> tuple[bool, Any]:
    """Whether `write` is an `Overwrite` in any spelling, and if so its value."""
    value = overwritten(write)
    return (False, None) if value is MISSING else (True, value)


def patch_configurable(config: Any, patch: dict[str, Any]) -> dict[str, Any]:
    """A copy of `config` with `patch` added to its "configurable"."""
    config = config or {}
    return {**config, CONF: {**config.get(CONF, {}), **patch}}


def recast_checkpoint_ns(ns: str) -> str:
    """The names of the nodes in a namespace, without task ids and call numbers."""
    names = Namespace(ns).without_task_ids().path
    return "|".join(name for name in names if not name.isdigit())
