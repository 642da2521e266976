"""Decoding LangGraph's values so that none comes out as something else.

Left alone, its serializer imports whatever module the data names, and gives a dict in place of an
object that it cannot build. Here it may build only its own safe types and the record classes of
modules that are loaded already, and what it builds is checked.
"""

from __future__ import annotations

import dataclasses
import enum
import sys
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any

import msgpack

from foldgraph.errors import EncryptionKeyError, UnknownClassError

_LIBRARIES = ("langchain_core", "langgraph", "pydantic", *sys.stdlib_module_names)
_FACTORIES = {("re", "compile"): "Pattern"}
_RECORD_MARKS = ("_fields", "model_fields", "__fields__", "get_secret_value")


class CheckedSerializer:
    """A `serde=` for reading. Classes of a script are looked for in `script_modules`."""

    def __init__(self, script_modules: list[ModuleType]) -> None:
        self._make = import_module("langgraph.checkpoint.serde.jsonplus").JsonPlusSerializer
        self._serde = self._make(allowed_msgpack_modules=None)
        self._script_modules = script_modules
        self._allowed: set[tuple[str, str]] = set()
        self._proven: set[tuple[str, str]] = set()

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        raise NotImplementedError("An import only reads LangGraph's tables")

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        if data[0].endswith("+aes"):
            data = data[0].removesuffix("+aes"), self._decrypted(data[1])
        if data[0] == "msgpack":
            self._walk(data[1])
        elif data[0] not in ("null", "bytes", "bytearray"):
            raise ValueError(
                f"it has values in the format {data[0]!r}, which import does not read. Keep "
                "LangGraph's saver, with its serde=, as the checkpointer for this thread."
            )
        return self._serde.loads_typed(data)

    @cached_property
    def _cipher(self) -> Any:
        encrypted = import_module("langgraph.checkpoint.serde.encrypted")
        return encrypted.EncryptedSerializer.from_pycryptodome_aes().cipher

    def _decrypted(self, ciphertext: bytes) -> bytes:
        try:
            return bytes(self._cipher.decrypt("aes", ciphertext))
        except ValueError as error:
            raise EncryptionKeyError(
                "it is encrypted. Set LANGGRAPH_AES_KEY to the key that LangGraph used."
            ) from error

    def _walk(self, packed: bytes) -> Any:
        return msgpack.unpackb(
            packed,
            ext_hook=self._check,
            object_pairs_hook=lambda pairs: None,
            strict_map_key=False,
            unicode_errors="surrogatepass",
        )

    def _check(self, code: int, payload: bytes) -> None:
        """An object is stored as its module, its class and its contents."""
        parts = self._walk(payload)
        if not (isinstance(parts, list) and [type(part) for part in parts[:2]] == [str, str]):
            return
        module, name = named = parts[0], parts[1]
        if named in self._proven:
            return
        is_library = module.partition(".")[0] in _LIBRARIES
        if named not in self._allowed:
            cls = self._find(module, name)
            if _is_record(cls):
                self._allowed.add(named)
                self._serde = self._make(allowed_msgpack_modules=self._allowed)
            elif not is_library:
                raise UnknownClassError(
                    f"it holds objects of the class {module}.{name}, which is not loaded. "
                    "Add --graph TARGET to load your code."
                )
        built = self._serde.loads_typed(("msgpack", msgpack.packb(msgpack.ExtType(code, payload))))
        if type(built).__name__ != _FACTORIES.get(named, name):
            raise UnknownClassError(
                f"it holds an object of the class {module}.{name} that LangGraph cannot build "
                "again. Import with the class as it was when the thread was stored."
            )
        if is_library:
            self._proven.add(named)

    def _find(self, module: str, name: str) -> Any:
        if module == "__main__":
            # The app ran as a script then, and is an imported module now.
            found = [vars(each)[name] for each in self._script_modules if name in vars(each)]
            if len({id(each) for each in found}) == 1:
                vars(sys.modules[module])[name] = found[0]
        return vars(sys.modules[module]).get(name) if module in sys.modules else None


def _is_record(cls: Any) -> bool:
    return isinstance(cls, type) and (
        dataclasses.is_dataclass(cls)
        or issubclass(cls, enum.Enum)
        or any(hasattr(cls, mark) for mark in _RECORD_MARKS)
    )
