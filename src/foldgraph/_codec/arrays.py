"""NumPy arrays and scalars."""

import sys
from typing import Any

import ormsgpack

from foldgraph._codec.classes import import_for
from foldgraph._codec.wire import MARKS, Lowerer, Refusal, Tag

_WORTH_NOT_COPYING = 1 << 16


def array_lowerer(cls: type) -> Lowerer | None:
    """How to lower a `cls`, if it is NumPy's array or one of its scalars."""
    if cls.__module__ != "numpy":
        return None
    numpy = sys.modules["numpy"]
    if cls is not numpy.ndarray and not issubclass(cls, numpy.generic):
        return None
    mark = MARKS[Tag.ARRAY if cls is numpy.ndarray else Tag.ARRAY_SCALAR]
    npy = import_for("numpy.lib.format", "NumPy array")

    def lower(value: Any) -> list[Any]:
        array = numpy.asarray(value)
        if array.dtype.hasobject or array.dtype.isbuiltin == 2:  # 2: defined outside NumPy
            raise Refusal(
                f"Its dtype, {array.dtype}, is not one of NumPy's fixed-size types. "
                "Store value.tolist(), or convert it with astype()."
            )
        is_large = array.nbytes > _WORTH_NOT_COPYING and array.flags.c_contiguous
        data = array.reshape(-1).view(numpy.uint8).data if is_large else array.tobytes()
        return [mark, npy.dtype_to_descr(array.dtype), list(array.shape), data]

    return lower


def is_large_array_of(blob: bytes, value: Any) -> bool:
    """Whether `value` is a large array that has the bytes `blob`. This copies neither."""
    if len(blob) < _WORTH_NOT_COPYING or type(value).__name__ != "ndarray":
        return False
    lower = array_lowerer(type(value))
    if lower is None:
        return False
    *description, data = lower(value)
    head = ormsgpack.packb([*description, b""])[:-2] + b"\xc6" + len(data).to_bytes(4)
    return len(blob) == len(head) + len(data) and blob.startswith(head) and blob.endswith(data)


def build_array(items: list[Any]) -> Any:
    """A writable array in C order, or its one element for a scalar."""
    tag, description, shape, data = items
    numpy = import_for("numpy", "NumPy array")
    dtype = import_for("numpy.lib.format", "NumPy array").descr_to_dtype(description)
    if dtype.hasobject:  # NumPy would take the stored bytes for pointers
        raise ValueError("an array of objects")
    if not isinstance(data, bytes):
        raise ValueError("an array without data")
    array = numpy.ndarray(shape, dtype, bytearray(data))
    if array.nbytes != len(data):
        raise ValueError("an array's shape does not fit its data")
    return array if tag is Tag.ARRAY else array[()]
