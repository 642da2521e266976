"""`install()` and `foldgraph exec`. Each runs in a process of its own, as it changes imports."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from langgraph._internal import _constants as peers_constants

import foldgraph

EXEC = ["-m", "foldgraph", "exec"]
INSTALL = "import foldgraph.compat; foldgraph.compat.install()\n"


def python(*arguments, folder=None, **environment):
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


def printed(code, *options, **environment):
    done = python(*options, "-c", INSTALL + textwrap.dedent(code), **environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_the_classes_are_foldgraphs_and_nothing_more_is_loaded():
    code = """
        foldgraph.compat.install()
        import sys, langgraph.graph, foldgraph.graph, foldgraph.errors
        from langgraph import errors, types
        from langgraph.errors import *
        assert langgraph.graph.StateGraph is foldgraph.graph.StateGraph
        assert types.Command is foldgraph.types.Command
        assert GraphInterrupt is foldgraph.errors.GraphInterrupt
        assert errors.ErrorCode is ErrorCode and not hasattr(foldgraph.errors, "ErrorCode")
        print("langchain_core" in sys.modules)
    """
    assert printed(code) == "False"


def test_langgraph_need_not_be_installed(tmp_path):
    import typing_extensions

    (tmp_path / "typing_extensions.py").write_bytes(Path(typing_extensions.__file__).read_bytes())
    path = os.pathsep.join([str(tmp_path), str(Path(foldgraph.__file__).parents[1])])
    assert "No module named" in python("-S", "-c", "import langgraph", PYTHONPATH=path).stderr
    code = """
        from langgraph.graph import START, StateGraph
        print(StateGraph(dict).add_node("a", dict).add_edge(START, "a").compile().invoke({"n": 1}))
    """
    assert printed(code, "-S", PYTHONPATH=path) == "{'n': 1}"


def test_coming_too_late_says_so():
    assert "LangGraph is already imported" in python("-c", f"import langgraph\n{INSTALL}").stderr


def test_other_packages_in_the_namespace_load_and_get_foldgraph(tmp_path):
    package = tmp_path / "langgraph" / "checkpoint" / "acme"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("from langgraph.checkpoint.acme.saver import AcmeSaver")
    (package / "saver.py").write_text(
        "from langgraph.checkpoint.base import WRITES_IDX_MAP, BaseCheckpointSaver\n"
        "from langgraph.checkpoint.serde.types import TASKS\n"
        "class AcmeSaver(BaseCheckpointSaver): ..."
    )
    (tmp_path / "langgraph_sdk.py").write_text("untouched = True")
    code = """
        from langgraph.checkpoint.acme import AcmeSaver
        from langgraph_sdk import untouched
        from foldgraph.checkpoint.base import BaseCheckpointSaver
        print(issubclass(AcmeSaver, BaseCheckpointSaver))
    """
    assert printed(code, PYTHONPATH=str(tmp_path)) == "True"


@pytest.mark.parametrize(
    ("use", "told"),
    [
        ("from langgraph.cache.redis import RedisCache as C; C()", "SqliteCache"),
        ("from langgraph.stream import StreamChannel as C\nclass D(C[int]): ...\nD()", "v3"),
        ("import langgraph.pregel._core", "foldgraph, which stands in for LangGraph"),
    ],
)
def test_what_is_not_offered_says_so(use, told):
    assert told in python("-c", INSTALL + use).stderr.splitlines()[-1]


def test_no_use_of_a_name_that_is_not_offered_passes_in_silence():
    code = """
        import importlib, inspect
        from typing import Annotated, NotRequired, Optional, TypedDict
        from foldgraph.compat._names import NOT_OFFERED
        from langgraph.graph import START, StateGraph

        def graph():
            return StateGraph(dict).add_node("a", dict).add_edge(START, "a")

        USES = [
            "X()", "X.from_conn_string('')", "class Mine(X): ...", "X[int]", "X | None",
            "Optional[X]", "NotRequired[X]", "Annotated[list, X]", "graph().compile(X)",
            "StateGraph(X)",
            "StateGraph(TypedDict('State', {'key': X}))", "graph().add_node('b', X)",
        ]
        passed = set()
        for path, names in NOT_OFFERED.items():
            module = importlib.import_module(f"langgraph.{path}")
            for X in (getattr(module, name) for name in names):
                if not repr(X).startswith("<foldgraph does not offer"):
                    continue  # foldgraph's own module has it
                assert not isinstance(1, X) and inspect.getmembers(X)
                for use in USES:
                    try:
                        exec(use)
                        passed.add(use)
                    except (NotImplementedError, TypeError) as error:
                        assert "foldgraph does not offer" in str(error), (use, error)
        print(sorted(passed))
    """
    assert printed(code) == "[]"


def test_a_package_may_define_v3_transformers():
    code = """
        from langgraph.graph import START, StateGraph
        from langgraph.stream import ProtocolEvent, StreamChannel, StreamTransformer

        class Mine(StreamTransformer):
            channel: StreamChannel[int] | None = None
            def process(self, event: ProtocolEvent): ...

        builder = StateGraph(dict).add_node("a", dict).add_edge(START, "a")
        print(Mine(("a",)).scope, builder.compile(transformers=[Mine]).invoke({"n": 1}))
    """
    assert printed(code) == "('a',) {'n': 1}"


def test_the_private_names_that_packages_import_behave_as_langgraphs():
    code = """
        from foldgraph.compat import _constants
        from langgraph import constants
        from langgraph._internal import _config, _constants as private
        from langgraph.channels.binop import _get_overwrite
        from langgraph.checkpoint.memory import BaseCheckpointSaver, CheckpointTuple
        from langgraph.graph.state import BaseStore, RunnableConfig, StateNode, StateNodeSpec
        from langgraph.graph import StateGraph
        from langgraph.pregel.debug import CheckpointPayload, TaskResultPayload
        from langgraph.runtime import DEFAULT_RUNTIME
        from langgraph.types import Overwrite

        for name in sorted(set(dir(_constants)) & set(NAMES)):
            print(name, getattr(private, name), getattr(constants, name))
        print([_get_overwrite(each) for each in (Overwrite(None), {"__overwrite__": 1}, [1])])
        print(_config.recast_checkpoint_ns("a:1|2|b:3"))
        print(_config.merge_configs({"configurable": {"a": 1}}, {"tags": []})["configurable"])
        print(isinstance(StateGraph(dict).add_node("a", lambda _: {}).nodes["a"], StateNodeSpec))
        print(bool(StateNode[dict, None]), DEFAULT_RUNTIME.context, RunnableConfig.__module__)
        print(hasattr(constants, "Nothing"))
    """
    names = [name for name in dir(peers_constants) if name.isupper()]
    code = f"NAMES = {names}{textwrap.dedent(code)}"
    assert printed(code) == python("-c", code).stdout.strip()


@pytest.mark.long
def test_every_exported_name_of_langgraph_resolves():
    listing = """
        import importlib, json, pathlib, langgraph
        root, names = pathlib.Path(langgraph.__path__[0]).parent, {}
        for file in root.glob("langgraph/**/*.py"):
            parts = file.relative_to(root).with_suffix("").parts
            module = ".".join(parts).removesuffix(".__init__")
            if "._" not in module and "__all__" in vars(loaded := importlib.import_module(module)):
                names[module] = loaded.__all__
        print(json.dumps(names))
    """
    names = json.loads(python("-c", textwrap.dedent(listing)).stdout)
    assert "StateGraph" in names["langgraph.graph"]
    code = f"""
        from importlib import import_module as load
        print([(m, n) for m, all in {names}.items() for n in all if not hasattr(load(m), n)])
    """
    assert printed(code) == "[]"


PROGRAM = """
import sys
print(__name__, sys.argv, sys.path[0], sys.modules["__main__"].__dict__ is globals())
sys.exit(7)
"""


@pytest.mark.parametrize("target", [["app/show.py"], ["-m", "app.show"], ["-c", PROGRAM]])
def test_exec_starts_a_program_as_python_does(tmp_path, target):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "show.py").write_text(PROGRAM)
    arguments = [*target, "--help", "-m", "--", "two words"]
    ours, plain = python(*EXEC, *arguments, folder=tmp_path), python(*arguments, folder=tmp_path)
    assert (ours.returncode, ours.stdout, ours.stderr) == (7, plain.stdout, "")


def test_exec_runs_pytest_and_covers_child_processes(tmp_path):
    test = """
        import subprocess, sys
        CHECK = "from langgraph.types import Send; assert 'foldgraph' in Send.__module__"
        def test_here_and_in_a_child():
            exec(CHECK)
            subprocess.run([sys.executable, "-c", CHECK], check=True)
    """
    (tmp_path / "test_app.py").write_text(textwrap.dedent(test))
    done = python(*EXEC, "-m", "pytest", folder=tmp_path, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert "1 passed" in done.stdout


def test_exec_refuses_options_that_would_undo_it():
    done = python(*EXEC, "-I", "app.py")
    assert done.returncode == 2
    assert "not the option -I" in done.stderr
