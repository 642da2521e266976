"""The contract of a store, and the types that it takes and returns."""

from typing import TYPE_CHECKING, Any

from foldgraph.store.base._items import IndexConfig, Item, SearchItem, TTLConfig
from foldgraph.store.base._ops import (
    GetOp,
    InvalidNamespaceError,
    ListNamespacesOp,
    MatchCondition,
    NamespaceMatchType,
    NamespacePath,
    Op,
    PutOp,
    Result,
    SearchOp,
    validate_op_namespace,
)
from foldgraph.store.base._store import NOT_PROVIDED, BaseStore, NotProvided
from foldgraph.store.base.embed import (
    AEmbeddingsFunc,
    EmbeddingsFunc,
    ensure_embeddings,
    get_text_at_path,
    tokenize_path,
)

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings as Embeddings

__all__ = [
    "NOT_PROVIDED",
    "AEmbeddingsFunc",
    "BaseStore",
    "EmbeddingsFunc",
    "GetOp",
    "IndexConfig",
    "InvalidNamespaceError",
    "Item",
    "ListNamespacesOp",
    "MatchCondition",
    "NamespaceMatchType",
    "NamespacePath",
    "NotProvided",
    "Op",
    "PutOp",
    "Result",
    "SearchItem",
    "SearchOp",
    "TTLConfig",
    "ensure_embeddings",
    "get_text_at_path",
    "tokenize_path",
    "validate_op_namespace",
]


def __getattr__(name: str) -> Any:
    if name != "Embeddings":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from foldgraph._extras import needs_extra

    with needs_extra("langchain", "Embeddings"):
        from langchain_core.embeddings import Embeddings
    return Embeddings
