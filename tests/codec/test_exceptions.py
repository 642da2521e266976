"""Exceptions as stored values."""

import dataclasses
import json
import subprocess
import threading

import pydantic
import pytest

from foldgraph._codec import decode, decode_plain, encode
from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.errors import UnknownClassError, UnstorableValueError
from tests.support import Log, raises, single

made = []


class Both(ValueError, OSError):
    pass


class Declined(KeyError):
    def __new__(cls, *args, **options):
        made.append(cls)
        return super().__new__(cls)

    def __init__(self, card, *, cents):
        made.append(self)
        super().__init__(f"{card} lacks {cents}")
        self.cents = cents


@dataclasses.dataclass(frozen=True)
class Late(Exception):
    days: int


def caught(function):
    with pytest.raises(BaseException) as raised:
        function()
    return raised.value


def noted():
    error = ValueError("bad", {1})
    error.add_note("see the manual")
    return error


@pytest.mark.parametrize(
    "error",
    [
        *(
            noted(),
            Exception(),
            SystemExit(3),
            StopIteration(4),
            Late(2),
            Declined("visa", cents=5),
        ),
        Both(2, "gone"),
        OSError(2, "gone", "a.txt", None, "b.txt"),
        ExceptionGroup("several", [noted(), ExceptionGroup("more", [KeyError("k")])]),
        subprocess.CalledProcessError(1, ["ls"], b"out"),
        caught(lambda: b"\xff".decode()),
        caught(lambda: json.loads("{")),
        caught(lambda: compile("1 +", "a.py", "exec")),
        caught(lambda: threading.Lock().missing),
        caught(lambda: __import__("no_such_module")),
    ],
    ids=lambda error: type(error).__name__,
)
def test_an_exception_comes_back_without_its_code_running(error):
    made.clear()
    loaded = decode(blob := encode(error))
    assert (type(loaded), str(loaded), repr(loaded)) == (type(error), str(error), repr(error))
    assert vars(loaded) == vars(error)
    for field in ("errno", "filename2", "code", "value", "lineno", "name", "start"):
        assert getattr(loaded, field, None) == getattr(error, field, None)
    assert encode(loaded) == blob
    assert loaded.__traceback__ is None
    assert made == []
    assert decode_plain(blob)["__class__"].endswith(type(error).__name__)


def test_one_that_would_not_come_back_is_refused():
    with raises(UnstorableValueError, "error", "_thread.lock"):
        encode(ValueError(threading.Lock()), "error")
    with raises(UnstorableValueError, "ValidationError", "str(error)"):
        encode(caught(lambda: pydantic.TypeAdapter(int).validate_python("x")))


def test_a_stored_name_leads_only_to_an_exception_that_is_imported():
    with raises(UnknownClassError, "never causes an import"):
        decode(encode(ValueError("ls")).replace(b"builtins:ValueError", b"ftplib:error_reply_"))
    with raises(UnknownClassError, "was an exception"):
        decode(encode(ValueError("ls")).replace(b"builtins:ValueError", b"builtins:memoryview"))


def test_a_node_keeps_the_error_that_it_caught():
    class Local(Exception):
        pass

    config = {"configurable": {"thread_id": "t"}}
    builder = single(Log, lambda state: {"log": [Local("no network")]})
    graph = builder.compile(InMemorySaver(), strict=True)
    for _ in range(2):
        graph.invoke({"log": []}, config)
    log = graph.get_state(config).values["log"]
    assert [(type(each), each.args) for each in log] == [(Local, ("no network",))] * 2
