"""`ValidationNode`, which checks a model's tool calls without running anything."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool, create_schema_from_function
from pydantic import BaseModel, ValidationError

from foldgraph._interop import RunnableCallable
from foldgraph.prebuilt._common import messages_in

__all__ = ["ValidationNode"]


def _ask_to_correct(error: BaseException, call: ToolCall, schema: type[BaseModel]) -> str:
    return f"{error!r}\n\nRespond after fixing all validation errors."


class ValidationNode(RunnableCallable):
    """A node that answers each tool call with its validated arguments as JSON, or their errors.

    Args:
        schemas: Pydantic models, or tools or functions that stand for their arguments.
        format_error: Words the answer to an invalid call, from the error, the call and the schema.
            That answer has `additional_kwargs["is_error"]` set.
        name: Its name as a node.
        tags: Tags for its runs.
    """

    def __init__(
        self,
        schemas: Sequence[BaseTool | type[BaseModel] | Callable[..., Any]],
        *,
        format_error: Callable[[BaseException, ToolCall, type[BaseModel]], str] | None = None,
        name: str = "validation",
        tags: list[str] | None = None,
    ) -> None:
        super().__init__(self._validate, name=name, tags=tags, trace=bool(tags))
        self.schemas_by_name = dict(map(_named_schema, schemas))
        self._format_error = format_error or _ask_to_correct

    def _validate(self, given: Any) -> Any:
        messages = messages_in(given)
        if not (messages and isinstance(messages[-1], AIMessage)):
            raise ValueError(f"The last message given to {self.name!r} must be an AIMessage")
        answers = [self._answer(call) for call in messages[-1].tool_calls]
        return answers if given is messages else {"messages": answers}

    def _answer(self, call: ToolCall) -> ToolMessage:
        schema = self.schemas_by_name[call["name"]]
        try:
            content, flags = schema.model_validate(call["args"]).model_dump_json(), {}
        except ValidationError as error:
            content, flags = self._format_error(error, call, schema), {"is_error": True}
        return ToolMessage(
            content, name=call["name"], tool_call_id=call["id"], additional_kwargs=flags
        )


def _named_schema(given: Any) -> tuple[str, type[BaseModel]]:
    schema: Any
    if isinstance(given, BaseTool):
        name, schema = given.name, given.args_schema
    elif callable(given) and not isinstance(given, type):
        name, schema = given.__name__, create_schema_from_function("Validation", given)
    else:
        name, schema = getattr(given, "__name__", ""), given
    if not (isinstance(schema, type) and issubclass(schema, BaseModel)):
        raise ValueError(
            "ValidationNode takes Pydantic 2 models, functions, and tools that have such a model "
            f"as their args_schema, not {given!r:.80}"
        )
    return name, schema
