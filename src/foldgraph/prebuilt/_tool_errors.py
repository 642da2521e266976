"""Which failures of a tool are told to the model, and in what words."""

from collections.abc import Callable, Sequence
from types import UnionType
from typing import Any, Final, Union, get_args, get_origin

from langchain_core.tools import ToolException
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from foldgraph._engine.callee import name_of, parameters
from foldgraph.errors import GraphBubbleUp, StateWarning, ThreadConflictError, is_invalid_resume
from foldgraph.graph._specs import _resolved

# Models read these, so they are LangGraph's to the letter: other words would give other runs.
INVALID_TOOL_NAME_ERROR_TEMPLATE: Final = (
    "Error: {requested_tool} is not a valid tool, try one of [{available_tools}]."
)
TOOL_CALL_ERROR_TEMPLATE: Final = "Error: {error}\n Please fix your mistakes."
TOOL_INVOCATION_ERROR_TEMPLATE: Final = (
    "Error invoking tool '{tool_name}' with kwargs {tool_kwargs} with error:\n {error}\n"
    " Please fix the error and try again."
)

_NOT_THE_TOOLS_FAULT = (GraphBubbleUp, StateWarning, ThreadConflictError)


class ToolInvocationError(ToolException):
    """A tool was called with arguments that its schema refuses.

    `filtered_errors` are those of `source` that the model can mend; only they are in the message.
    """

    def __init__(
        self,
        tool_name: str,
        source: ValidationError,
        tool_kwargs: dict[str, Any],
        filtered_errors: list[ErrorDetails] | None = None,
    ) -> None:
        self.tool_name = tool_name
        self.source = source
        self.tool_kwargs = tool_kwargs
        self.filtered_errors = filtered_errors
        self.message = TOOL_INVOCATION_ERROR_TEMPLATE.format(
            tool_name=tool_name,
            tool_kwargs=tool_kwargs,
            error=source if filtered_errors is None else error_lines(filtered_errors),
        )
        super().__init__(self.message)


def error_lines(errors: Sequence[ErrorDetails]) -> str:
    """Validation errors, one to a line, without the values that caused them."""
    places = (".".join(map(str, each["loc"])) for each in errors)
    return "\n".join(
        f"{place}: {each['msg']}" if place else each["msg"]
        for place, each in zip(places, errors, strict=True)
    )


def explain_bad_arguments(error: ToolInvocationError) -> str:
    """The default handler: the model hears of its own mistakes, and other errors end the run."""
    return error.message


class ErrorPolicy:
    """`handle_tool_errors`, in any of its forms, as the errors to catch and what to say."""

    def __init__(self, setting: Any) -> None:
        self._caught: Any = Exception
        self._describe: Callable[[Exception], Any] = _ask_to_fix
        if not setting:
            self._caught = ()
        elif isinstance(setting, str):
            self._describe = lambda _: setting
        elif _are_errors(kinds := setting if isinstance(setting, tuple | list) else [setting]):
            self._caught = tuple(kinds)
        elif callable(setting):
            self._caught, self._describe = _taken_by(setting), setting
        elif setting is not True:
            raise ValueError(
                "handle_tool_errors takes True, False, a message, a function, or one or more "
                f"exception classes, not {setting!r:.80}"
            )

    def covers(self, error: Exception) -> bool:
        """Whether `error` becomes a message, rather than ending the run."""
        if isinstance(error, _NOT_THE_TOOLS_FAULT) or is_invalid_resume(error):
            return False
        return isinstance(error, self._caught)

    def describe(self, error: Exception) -> Any:
        """What the model is told."""
        return self._describe(error)


def _ask_to_fix(error: Exception) -> str:
    return TOOL_CALL_ERROR_TEMPLATE.format(error=repr(error))


def _are_errors(kinds: Sequence[Any]) -> bool:
    return all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds)


def _taken_by(handler: Callable[..., Any]) -> tuple[type[BaseException], ...]:
    """The errors that annotate a handler's first parameter; without an annotation, all."""
    first = next(iter(parameters(handler)), None)
    if first is None or first.annotation is first.empty:
        return (Exception,)
    hint = _resolved(first.annotation, handler)
    kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    if not _are_errors(kinds):
        raise ValueError(
            f"The first parameter of the error handler {name_of(handler)!r} is annotated "
            f"{first.annotation!r}. Use an exception class, or a union of them, that is defined "
            "when the ToolNode is made."
        )
    return kinds
