"""The import hook that answers for `langgraph` and the modules below it."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from foldgraph.compat._names import ADDED, BORROWERS, LENDERS, NOT_OFFERED, V3
from foldgraph.compat._refusals import Refusal, v3_class

STAND_IN_FOLDER = os.path.join(os.path.dirname(__file__), "_path")
"""On the module search path, this makes `import langgraph` install the hook."""

_SHARED = ("checkpoint", "store", "cache")
"""The packages into which other distributions install savers and stores of their own."""


class StandIn(ModuleType):
    """A module of LangGraph: foldgraph's module at the same path, and the names that it lacks.

    It is a module of its own, so that nothing is ever added to foldgraph's.
    """

    def __getattr__(self, name: str) -> Any:
        path = _path_of(self.__name__)
        ours = importlib.import_module(_our_name(path)) if _is_ours(path) else None
        added, refused = ADDED.get(path, {}), NOT_OFFERED.get(path, {})
        if name == "__all__":
            return [*getattr(ours, name, ()), *added]
        if ours and name != "__path__" and hasattr(ours, name):
            value = getattr(ours, name)
            below = isinstance(value, ModuleType) and _is_ours(f"{path}.{name}".lstrip("."))
            return importlib.import_module(f"{self.__name__}.{name}") if below else value
        if name in added:
            return pkgutil.resolve_name(added[name])
        if name in refused:
            return Refusal(name, refused[name])
        if name in V3.get(path, ()):
            return v3_class(name)
        if path in BORROWERS and name[:1].isupper():
            for lender in _installed_lenders():
                if name in getattr(lender, "__all__", vars(lender)):
                    return getattr(lender, name)
        raise AttributeError(f"module {self.__name__!r}, served by foldgraph, has no {name!r}")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.__all__]


class Finder(MetaPathFinder, Loader):
    """Makes the stand-ins."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname.partition(".")[0] != "langgraph":
            return None
        own = _path_of(fullname)
        listed = (*ADDED, *NOT_OFFERED, *V3)
        if _is_ours(own) or any(f"{each}.".startswith(f"{own}.") for each in listed):
            spec = ModuleSpec(fullname, self, origin="foldgraph.compat")
            spec.submodule_search_locations = _installed_folders(own) if own in _SHARED else []
            return spec
        if foreign := PathFinder.find_spec(fullname, path or []):
            return foreign
        raise ModuleNotFoundError(
            f"No module named {fullname!r}: foldgraph, which stands in for LangGraph here, has no "
            "such module, and no other package provides it",
            name=fullname,
        )

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return StandIn(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if _is_ours(path := _path_of(module.__name__)):
            importlib.import_module(_our_name(path))


def uninstall() -> None:
    """Let `import langgraph` find LangGraph again. What was imported keeps the stand-ins."""
    sys.meta_path[:] = [each for each in sys.meta_path if not isinstance(each, Finder)]
    sys.path[:] = [each for each in sys.path if each != STAND_IN_FOLDER]
    if isinstance(sys.modules.get("langgraph"), StandIn):
        for name in [each for each in sys.modules if each.partition(".")[0] == "langgraph"]:
            del sys.modules[name]


def _path_of(module: str) -> str:
    return module.partition(".")[2]


def _our_name(path: str) -> str:
    return f"foldgraph.{path}" if path else "foldgraph"


@functools.cache
def _is_ours(path: str) -> bool:
    """Whether foldgraph has a public module at `path`."""
    if "._" in f".{path}":
        return False
    try:
        return importlib.util.find_spec(_our_name(path)) is not None
    except ModuleNotFoundError:  # there is no package above it
        return False


def _installed_lenders() -> Iterator[ModuleType]:
    for name in LENDERS:
        if importlib.util.find_spec(name.partition(".")[0]):
            yield importlib.import_module(name)


def _installed_folders(package: str) -> list[str]:
    folders = (os.path.join(entry, "langgraph", package) for entry in sys.path)
    return [folder for folder in folders if os.path.isdir(folder)]
