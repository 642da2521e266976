"""TARGET: finding the graph that a command works on."""

from __future__ import annotations

import ast
import atexit
import contextlib
import importlib
import importlib.util
import json
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foldgraph._cli.output import describe_error, fail
from foldgraph._wording import did_you_mean, listed

if TYPE_CHECKING:
    from foldgraph._runs.factories import Factory
    from foldgraph.pregel import Pregel

Target = Annotated[
    str,
    typer.Argument(
        metavar="TARGET", help="file.py:name, module:name, or a graph's name in langgraph.json."
    ),
]


def uses_project(targets: list[str] | None) -> bool:
    """Whether any of the graphs comes from the project file, whose settings then apply."""
    return not targets or any(":" not in text for text in targets)


def _with_environment(targets: list[str] | None) -> list[str] | None:
    """Apply the project's "env" before the options are read, as they take FOLDGRAPH_DB from it."""
    if uses_project(targets) and PROJECT_FILE.exists():
        _set_environment(read_project().get("env") or {})
    return targets


Targets = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[TARGET]...",
        help="The graphs; by default those in langgraph.json.",
        callback=_with_environment,
        is_eager=True,
    ),
]

PROJECT_FILE = Path("langgraph.json")
_FORMS = "Give file.py:name, module:name, or a graph's name in langgraph.json."


def load_targets(texts: list[str] | None) -> dict[str, Any]:
    """Graphs, or functions that make them, by id: the given ones, or all of the project file's.

    An id is a graph's name in that file, or else its attribute's. Where several have the same
    attribute, each is called after its file or module.
    """
    from foldgraph._runs.factories import is_factory

    if not texts and not PROJECT_FILE.exists():
        fail(f"no graph was named, and this folder has no {PROJECT_FILE}. {_FORMS}")
    graphs = {}
    texts = texts or list(read_project()["graphs"])
    attributes = [text.rpartition(":")[2] for text in texts]
    for text, name in zip(texts, attributes, strict=True):
        if attributes.count(name) > 1 and (where := text.rpartition(":")[0]):
            name = _short_name(where, [each.rpartition(":")[0] for each in texts])
        if name in graphs:
            fail(f"two graphs are called {name!r}. Rename one, or name them in {PROJECT_FILE}.")
        text, found = _find(text)
        if is_factory(found):
            _factory(found, text)  # checked now, and called by the server
        graphs[name] = found if is_factory(found) else _compiled(found, text, "is")
    return graphs


def _short_name(where: str, among: list[str]) -> str:
    """The last part of a file's or a module's name, or its folder's if others have that too."""

    def parts(text: str) -> list[str]:
        return list(Path(text).with_suffix("").parts) if text.endswith(".py") else text.split(".")

    *folders, last = parts(where)
    is_shared = any(parts(other)[-1] == last for other in among if other != where)
    return folders[-1] if is_shared and folders else last


def load_target(text: str, config: Mapping[str, Any] | None = None) -> Pregel[Any, Any, Any, Any]:
    """The compiled graph that `text` names. Anything wrong ends the command with one line.

    A factory may ask for `config`. What the module prints as it loads goes to standard error.
    """
    from foldgraph._runs.factories import is_factory

    text, found = _find(text)
    if is_factory(found):
        return _compiled(_call(_factory(found, text), text, config), text, "returned")
    return _compiled(found, text, "is")


def load_object(text: str) -> Any:
    """What `file.py:name` or `module:name` names."""
    where, name = text.rsplit(":", 1) if ":" in text else (text, "")
    if not where:
        fail(f"{text!r} names no file or module. {_FORMS}")
    is_file = where.endswith(".py") or "/" in where or os.sep in where
    with contextlib.redirect_stdout(sys.stderr):
        module = _import_file(Path(where)) if is_file else _import_module(where)
        return _look_up(module, where, name)


def _find(text: str) -> tuple[str, Any]:
    if ":" not in text and not text.endswith(".py"):
        text = _from_project_file(text)
    return text, load_object(text)


@contextlib.contextmanager
def _users_code(doing: str) -> Iterator[None]:
    try:
        yield
    except typer.Exit:
        raise
    except SystemExit:
        fail(f'{doing} called sys.exit(). Put script code under if __name__ == "__main__":')
    except Exception as error:
        fail(f"{doing} raised {describe_error(error)}")


def read_project() -> Any:
    """The project file, which must list some graphs."""
    try:
        project = json.loads(PROJECT_FILE.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        fail(f"cannot read {PROJECT_FILE}: {error}")
    graphs = project.get("graphs") if isinstance(project, dict) else None
    if not graphs or not isinstance(graphs, dict):
        fail(f'{PROJECT_FILE} lists no graphs. It needs "graphs": {{"agent": "./app.py:graph"}}.')
    return project


def _from_project_file(name: str) -> str:
    """The target that the project file gives a graph's name, with its environment set up."""
    if not PROJECT_FILE.exists():
        fail(f"{name!r} is not a target, and this folder has no {PROJECT_FILE}. {_FORMS}")
    project = read_project()
    graphs = project["graphs"]
    if name not in graphs:
        hint = did_you_mean(name, graphs)
        fail(f"{PROJECT_FILE} has no graph {name!r}{hint} It has {listed(graphs)}.")
    target = graphs[name].get("path") if isinstance(graphs[name], dict) else graphs[name]
    if not isinstance(target, str) or ":" not in target:
        fail(f"graph {name!r} in {PROJECT_FILE} must be file.py:name or module:name.")
    enter_project()
    return target


def enter_project() -> None:
    """Set the project's variables, and make its folders importable."""
    project = read_project()
    _set_environment(project.get("env") or {})
    folders = project.get("dependencies")
    for folder in folders if isinstance(folders, list) else ():
        if isinstance(folder, str) and folder.startswith("."):
            sys.path += [os.path.abspath(folder), os.path.abspath(os.path.join(folder, "src"))]


def _set_environment(env: object) -> None:
    """Apply "env": a file's name or a mapping. Variables that are already set win."""
    try:
        if isinstance(env, dict):
            for key, value in env.items():
                os.environ.setdefault(key, str(value))
        elif isinstance(env, str):
            from dotenv import load_dotenv

            load_dotenv(env, encoding="utf-8-sig")
        else:
            fail(f'"env" in {PROJECT_FILE} must be the name of a file, or an object.')
    except (OSError, ValueError) as error:
        fail(f'cannot load the "env" of {PROJECT_FILE}, which must be UTF-8 text: {error}')


def _import_module(name: str) -> ModuleType:
    if not all(part.isidentifier() for part in name.split(".")):
        fail(f"{name!r} is neither a module's name nor a .py file. {_FORMS}")
    sys.path.insert(0, os.getcwd())
    with _users_code(f"importing {name}"):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if f"{name}.".startswith(f"{error.name}."):
                fail(f"there is no module {name!r} in this folder or among the installed packages.")
            raise


def _import_file(given: Path) -> ModuleType:
    """Import a file under the name that its neighbours know it by: stored classes carry it."""
    if not os.path.isfile(given):
        near = (str(file) for file in given.parent.glob("*.py") if os.path.isdir(given.parent))
        fail(f"there is no file {str(given)!r}{did_you_mean(given, near)}")
    if given.suffix != ".py":
        fail(f"{str(given)!r} is not a .py file. {_FORMS}")
    path = given.resolve()
    root, parts = path.parent, [] if path.stem == "__init__" else [path.stem]
    levels = _levels_of_relative_imports(path)  # these need packages, even without __init__.py
    while ((root / "__init__.py").is_file() or levels > 0) and root.name.isidentifier():
        root, parts, levels = root.parent, [root.name, *parts], levels - 1
    sys.path.insert(0, str(root))
    sys.path += [str(path.parent), os.getcwd()]
    importlib.invalidate_caches()
    name = ".".join(parts)
    with _users_code(f"importing {given}"):
        if _file_of(name) == path:
            return importlib.import_module(name)
        # The name is taken, as with a file called types.py, or is not one that can be imported.
        spec = importlib.util.spec_from_file_location(f"_target_{path.stem}", path)
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module


def _levels_of_relative_imports(path: Path) -> int:
    try:
        nodes = ast.walk(ast.parse(path.read_bytes()))
    except (OSError, SyntaxError, ValueError):
        return 0  # importing it will say what is wrong
    return max((node.level for node in nodes if isinstance(node, ast.ImportFrom)), default=0)


def _file_of(module: str) -> Path | None:
    if not all(part.isidentifier() for part in module.split(".")):
        return None
    top = sys.modules.get(module.partition(".")[0])
    if top and "." in module and not hasattr(top, "__path__"):
        return None
    spec = importlib.util.find_spec(module)
    return Path(spec.origin).resolve() if spec and spec.origin else None


def _look_up(module: ModuleType, where: str, name: str) -> Any:
    missing = found = object()
    if name:
        found = module
        with _users_code(f"reading {where}:{name}"):
            for part in name.split("."):
                found = found if found is missing else getattr(found, part, missing)
    if found is missing:
        fail(_no_such_name(module, where, name))
    return found


def _no_such_name(module: ModuleType, where: str, name: str) -> str:
    from foldgraph.graph import StateGraph
    from foldgraph.pregel import Pregel

    graphs = [key for key, value in vars(module).items() if isinstance(value, Pregel | StateGraph)]
    choice = f"Its graphs: {listed(graphs)}." if graphs else "It has no graph at its top level."
    if not name:
        likely = graphs[-1] if graphs and "graph" not in graphs else "graph"
        return f"name the graph, as in {where}:{likely}. {choice}"
    return f"{where} has no {name!r}{did_you_mean(name, graphs or vars(module))} {choice}"


def _compiled(found: Any, text: str, verb: str) -> Pregel[Any, Any, Any, Any]:
    from foldgraph.graph import StateGraph
    from foldgraph.pregel import Pregel

    if isinstance(found, StateGraph):
        with contextlib.redirect_stdout(sys.stderr), _users_code(f"compiling {text}"):
            found = found.compile()
    if type(found).__module__.startswith("langgraph."):
        fail(
            f"{text} {verb} a LangGraph graph. Import from foldgraph instead, or put "
            "`foldgraph exec -m` before this whole command: foldgraph exec -m foldgraph ..."
        )
    if not isinstance(found, Pregel):
        kind = f"the class {found.__name__}" if isinstance(found, type) else type(found).__name__
        fail(f"{text} {verb} {kind}, not a StateGraph or a compiled graph.")
    return found


def _factory(function: Any, text: str) -> Factory:
    from foldgraph._runs.factories import Factory

    try:
        return Factory(text, function)
    except TypeError as error:
        fail(error)


def _call(factory: Factory, text: str, config: Mapping[str, Any] | None) -> Any:
    """What a factory makes for a command. A context manager stays open until the command ends."""
    import asyncio

    from foldgraph._runs.factories import Occasion
    from foldgraph.store.memory import InMemoryStore

    occasion = (
        Occasion("threads.create_run", dict(config)) if config else Occasion("assistants.read")
    )
    store = InMemoryStore() if factory.wants_runtime else None
    runner, opened = asyncio.Runner(), contextlib.AsyncExitStack()
    atexit.register(runner.close)
    atexit.register(lambda: runner.run(opened.aclose()))
    with contextlib.redirect_stdout(sys.stderr), _users_code(f"calling {text}"):
        return runner.run(opened.enter_async_context(factory.open(occasion, store)))
