import pytest

from foldgraph.server import Server
from tests.inspector.graphs import GRAPHS
from tests.inspector.main_paths import *  # noqa: F403
from tests.inspector.support import serving

pytestmark = pytest.mark.long


@pytest.fixture
def site(postgres_url):
    with serving({"": Server(GRAPHS, db=postgres_url)}) as url:
        yield url


@pytest.fixture
def serve():
    """Each test has a server of its own already."""
    return lambda *names: None
