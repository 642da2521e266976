"""One interface over the ways to give a store an embedding model."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine, Sequence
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
