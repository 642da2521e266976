"""The names that classes are stored under, and finding a class by one without running code."""

import sys
from importlib import import_module
from os.path import basename, splitext
from types import ModuleType
from typing import Any

from foldgraph._codec.wire import Mismatch

_SCRIPT = "__main__"
_OWN_TYPES = "foldgraph.types"

# The only modules that a stored class name can cause to be imported.
_IMPORTABLE = frozenset(
    f"langchain_core.{module}"
    for module in (
        "documents.base",
        "messages.ai",
        "messages.base",
        "messages.chat",
        "messages.function",
        "messages.human",
        "messages.modifier",
        "messages.system",
        "messages.tool",
    )
)

chosen_names: dict[type, str] = {}
registered: dict[str, type] = {}
_declared: dict[str, type] = {}
_homes: set[str] = set()


def stored_name(cls: type) -> str:
    """`module:Qualified.Name`, unless another name was registered."""
    if cls in chosen_names:
        return chosen_names[cls]
    if origin := vars(cls).get("__pydantic_generic_metadata__", {}).get("origin"):
        arguments = cls.__name__.removeprefix(origin.__name__)
        return stored_name(origin) + (arguments if arguments[:1] == "[" else f"[{arguments}]")
    module = cls.__module__
    if module.startswith(f"{_OWN_TYPES}."):
        module = _OWN_TYPES
    elif module == "__mp_main__":  # what multiprocessing calls the script in a worker
        module = _SCRIPT
    return f"{module}:{cls.__qualname__}"


def declare(cls: type, *, replace: bool = True) -> None:
    """Let `cls` be loaded in this process even if its name does not lead to it.

    Of several classes with one name, the last one declared with `replace` is loaded.
    """
    name = stored_name(cls)
    if replace or name not in _declared:
        _declared[name] = cls


def declare_home(module: str) -> None:
    """Let the classes of `module` stand for those that were stored while it ran as a script."""
    _homes.add(module)


def is_reachable(cls: type) -> bool:
    """Whether the stored name of `cls` leads to it without a declaration."""
    name = stored_name(cls)
    module, _, path = name.partition(":")
    return (registered.get(name) or _look_in(module, path)) is cls


def find_class(name: str) -> type:
    """The class stored as `name`."""
    if cls := _find(name):
        return cls
    module = name.partition(":")[0]
    if module in _IMPORTABLE:
        import_for(module, name)
        if cls := _find(name):
            return cls
    if "<locals>" in name:
        fix = (
            "It was defined in a function: name it in the state schema, or call register_type(cls)"
        )
    elif module in sys.modules or ":" not in name:
        fix = "Put the class back"
    else:
        fix = f"Import {module!r} before loading the thread (stored data never causes an import)"
    raise Mismatch(
        f"an object of class {name!r}, which this program does not have. {fix}. If it was moved "
        f"or renamed, call foldgraph.checkpoint.serde.register_type(NewClass, formerly={name!r})."
    )


def import_for(module: str, what: str) -> Any:
    """Import a module that our own code names, to load a `what`."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0].replace("_", "-")
        raise Mismatch(f"a {what}, which needs {package}: pip install {package}") from error


def _find(name: str) -> type | None:
    module, _, path = name.partition(":")
    return (
        registered.get(name)
        or _look_in(module, path)
        or _declared.get(name)
        or _find_parametrized(name)
        or _find_across_script(module, path)
    )


def _look_in(module: str, path: str) -> type | None:
    """Follow `path` through namespaces only, so that no `__getattr__` or descriptor runs."""
    found: Any = sys.modules.get(module)
    if not issubclass(type(found), ModuleType):
        return None
    # Even vars() would wake a lazily loaded module.
    namespace = object.__getattribute__(found, "__dict__")
    for part in path.split("."):
        found = namespace.get(part)
        if not issubclass(type(found), type):
            return None
        namespace = vars(found)
    return found  # type: ignore[no-any-return]


def _find_parametrized(name: str) -> type | None:
    """Pydantic's `Page[int]` exists only once a program has spelt it; until then use `Page`."""
    origin_name, bracket, _ = name.partition("[")
    origin = _find(origin_name) if bracket else None
    if origin is None:
        return None
    variants: list[type] = type.__subclasses__(origin)
    return next(
        (cls for cls in variants if stored_name(cls).endswith(name[len(origin_name) :])), origin
    )


def _find_across_script(module: str, path: str) -> type | None:
    """One file is `__main__` when it is run, and has its own name when it is imported."""
    if module == _SCRIPT:
        homes = set(_homes)
    else:
        script = getattr(sys.modules.get(_SCRIPT), "__file__", None) or ""
        same_file = splitext(basename(script))[0] == module.rpartition(".")[2]
        homes = {_SCRIPT} if same_file else set()
    found = {
        cls
        for home in homes
        if (cls := _look_in(home, path) or _declared.get(f"{home}:{path}"))
        and cls.__module__ == home
    }
    return found.pop() if len(found) == 1 else None
