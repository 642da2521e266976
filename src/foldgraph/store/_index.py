"""Search by meaning: which texts to embed, how vectors are stored, and how they are scored."""

from __future__ import annotations

import math
import operator
import struct
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from foldgraph.store.base import PutOp, ensure_embeddings, get_text_at_path

Vector = Sequence[float]

_DISTANCES = ("cosine", "inner_product", "l2")


def check_keys(config: Mapping[str, Any], argument: str, known: Sequence[str]) -> None:
    """Refuse a setting that would have no effect."""
    for key in config:
        if key not in known:
            raise ValueError(f"{argument}= has no setting {key!r}. It takes {', '.join(known)}.")


class Index:
    """A store's `index=` setting, checked."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        if "ann_index_config" in config:
            raise ValueError(
                "ann_index_config is not supported: searches are exact, even with pgvector. "
                "Remove it from index=."
            )
        check_keys(config, "index", ("dims", "embed", "fields", "distance_type"))
        self.embeddings = ensure_embeddings(config.get("embed"))
        self._dims = config.get("dims")
        self._fields = config.get("fields") or ["$"]
        self.distance = config.get("distance_type", "cosine")
        if self.distance not in _DISTANCES:
            raise ValueError(f"distance_type must be one of {_DISTANCES}, got {self.distance!r}")

    def texts(self, op: PutOp) -> list[str]:
        """The texts by which the item will be found."""
        if op.value is None or op.index is False:
            return []
        fields = self._fields if op.index is None else op.index
        paths = [fields] if isinstance(fields, str) else fields
        return [text for path in paths for text in get_text_at_path(dict(op.value), path)]

    def pack(self, texts: list[str], vectors: Sequence[Vector]) -> dict[str, bytes]:
        """Check what the model returned for `texts`, and give each its vector as float32."""
        try:
            packed = [struct.pack(f"<{len(vector)}f", *vector) for vector in vectors]
            usable = all(len(vector) and math.isfinite(sum(vector)) for vector in vectors)
        except (TypeError, OverflowError, struct.error):
            usable = False
        if not usable or len(packed) != len(texts) or len(set(map(len, packed))) > 1:
            raise ValueError(
                f"The store's embed must return one vector of finite numbers per text, all of one "
                f"length. For {len(texts)} text(s) it returned {vectors!r:.100}"
            )
        if packed and self._dims not in (None, len(vectors[0])):
            warnings.warn(
                f"The store's index has dims={self._dims}, but its embed returns vectors of "
                f"{len(vectors[0])} numbers. Correct dims.",
                stacklevel=1,
            )
        return dict(zip(texts, packed, strict=True))

    def scorer(self, query: bytes) -> Callable[[bytes], float]:
        """Scores an item by the best of its concatenated vectors. Higher is closer."""
        # NumPy is many times faster, but only a program that has loaded it already pays for it.
        numpy = sys.modules.get("numpy")
        layout = struct.Struct(f"<{len(query) // 4}f")

        def unpack(vectors: bytes) -> Any:
            if numpy is None:
                return layout.iter_unpack(vectors)
            return numpy.frombuffer(vectors, "<f4").astype(float).reshape(-1, layout.size // 4)

        def dot(a: Any, b: Any) -> float:
            return float(sum(map(operator.mul, a, b)) if numpy is None else a.dot(b))

        (target,) = unpack(query)
        target_square = dot(target, target)

        def score(vector: Any) -> float:
            product = dot(target, vector)
            if self.distance == "inner_product":
                return product
            square = dot(vector, vector)
            if self.distance == "l2":
                return -math.sqrt(max(square - 2 * product + target_square, 0.0))
            return product / math.sqrt(square * target_square) if product else 0.0

        return lambda vectors: max(map(score, unpack(vectors)))
