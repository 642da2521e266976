"""Embedding for a store: one interface over the ways to give a model, and the texts to give it."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

__all__ = ["AEmbeddingsFunc", "EmbeddingsFunc", "ensure_embeddings"]

EmbeddingsFunc = Callable[[Sequence[str]], list[list[float]]]
AEmbeddingsFunc = Callable[[Sequence[str]], Awaitable[list[list[float]]]]


@runtime_checkable
class Embedder(Protocol):
    """The methods of LangChain's `Embeddings`."""

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        """A vector for each text."""

    def embed_query(self, text: str) -> list[float]:
        """The vector of a search query."""

    async def aembed_documents(self, texts: list[str]) -> list[list[float]]:
        """The async form of `embed_documents`."""

    async def aembed_query(self, text: str) -> list[float]:
        """The async form of `embed_query`."""


Embed = Embedder | Callable[[list[str]], Any]


def ensure_embeddings(embed: Embed | str | None) -> Embedder:
    """Give the methods of LangChain's `Embeddings` to a function, sync or async, of many texts.

    An `Embeddings` is returned as it is, and LangChain resolves a `"provider:model"` string.
    """
    if isinstance(embed, Embedder):
        return embed
    if isinstance(embed, str):
        return _named_model(embed)
    if callable(embed):
        return _FunctionEmbedder(embed)
    raise ValueError(
        "embed must be a function from a list of texts to their vectors, a LangChain Embeddings "
        f"or a 'provider:model' string; got {embed!r}"
    )


def _named_model(name: str) -> Embedder:
    from importlib import import_module

    try:
        embeddings = import_module("langchain.embeddings")
    except ModuleNotFoundError as error:
        raise ValueError(
            f"Naming the embedding model as {name!r} needs the langchain package. Install it, or "
            "pass the model itself or a function."
        ) from error
    model: Embedder = embeddings.init_embeddings(name)
    return model


class _FunctionEmbedder:
    def __init__(self, function: Callable[[list[str]], Any]) -> None:
        self._function = function

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        vectors = self._function(texts)
        if isinstance(vectors, Awaitable):
            if isinstance(vectors, Coroutine):
                vectors.close()
            # Running it on a loop of ours would break any client that is tied to the user's.
            raise ValueError(
                "The store's embed function is async, so a synchronous call cannot use it. "
                "Await aput or asearch, or give the store a synchronous function."
            )
        return list(vectors)

    async def aembed_documents(self, texts: list[str]) -> list[list[float]]:
        import asyncio

        vectors = await asyncio.to_thread(self._function, texts)
        return list(await vectors if isinstance(vectors, Awaitable) else vectors)

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]

    async def aembed_query(self, text: str) -> list[float]:
        return (await self.aembed_documents([text]))[0]


# Paths such as `chapters[*].title`, which pick the texts to embed from a value


_TOKEN = re.compile(r"\{[^{}]*\}|\[[^\[\]]*\]|[^.][^.\[{]*")
_POSITION = re.compile(r"\[(-?\d+)\]")


def tokenize_path(path: str) -> list[str]:
    """Split a path into its steps: `a.b[0]` gives `["a", "b", "[0]"]`."""
    return _TOKEN.findall(path)


def get_text_at_path(obj: Any, path: str | list[str]) -> list[str]:
    """The texts that `path` selects in `obj`. Containers become JSON; None is left out.

    A step is a key, `[2]`, `[-1]`, `[*]` (each element), `*` (each element or value) or `{a,b.c}`
    (several paths). The path `$` is the whole of `obj`.
    """
    steps = tokenize_path(path) if isinstance(path, str) else path
    if steps in ([], ["$"]):
        return [_as_json(obj)]
    return [
        _as_json(found) if isinstance(found, Mapping | list | tuple) else str(found)
        for found in _follow(obj, steps)
        if found is not None
    ]


def _follow(obj: Any, steps: list[str]) -> list[Any]:
    found = [obj]
    for step in steps:
        found = [child for parent in found for child in _children(parent, step)]
    return found


def _children(parent: Any, step: str) -> Iterator[Any]:
    if step.startswith("{") and step.endswith("}"):
        for path in step[1:-1].split(","):
            if steps := tokenize_path(path.strip()):
                yield from _follow(parent, steps)
    elif isinstance(parent, Mapping):
        if step == "*":
            yield from parent.values()
        elif step in parent:
            yield parent[step]
    elif isinstance(parent, list | tuple):
        if step in ("*", "[*]"):
            yield from parent
        elif (match := _POSITION.fullmatch(step)) and -len(parent) <= int(match[1]) < len(parent):
            yield parent[int(match[1])]


def _as_json(value: Any) -> str:
    import json

    return json.dumps(value, sort_keys=True, ensure_ascii=False, default=str)
