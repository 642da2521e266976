import pytest

from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.checkpoint.sqlite import SqliteSaver
from tests.support import Api, Conversation


@pytest.fixture(params=["memory-sync", "sqlite-sync", "sqlite-async"])
def setting(request):
    return request.param.split("-")


@pytest.fixture
def saver(setting):
    if setting[0] == "memory":
        yield InMemorySaver()
    else:
        with SqliteSaver.from_conn_string(":memory:") as saver:
            yield saver


@pytest.fixture
def thread_of(setting, saver):
    """Compiles a builder with the test's saver. Each call opens the same thread."""
    return lambda builder, **options: Conversation(
        Api(setting[1]), builder.compile(saver, **options)
    )
