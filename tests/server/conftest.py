import os
from contextlib import ExitStack

import pytest

from tests.server.serving import Gate, serving
from tests.server.tenants import Tenant, serving_the_project

# All the modes together take minutes, so by default only CI runs them.
_DEFAULT = "sqlite,postgres,temporal" if os.environ.get("CI") else "sqlite"
MODES = os.environ.get("FOLDGRAPH_TEST_SERVER_MODES", _DEFAULT).split(",")


@pytest.fixture(scope="session", params=MODES)
def mode(request):
    return request.param


@pytest.fixture(scope="session")
def server(mode, tmp_path_factory):
    """One server for all the tests of a mode, so each test keeps to threads of its own."""
    with serving(mode, tmp_path_factory.mktemp(mode)) as served:
        yield served


@pytest.fixture
def client(server):
    return server.client


@pytest.fixture
def thread(client):
    return client.threads.create()["thread_id"]


@pytest.fixture
def gate(tmp_path):
    gate = Gate(tmp_path)
    yield gate
    gate.open()


@pytest.fixture(scope="session")
def project(mode, tmp_path_factory):
    """A second server for each mode, which has `auth`."""
    with serving_the_project(mode, tmp_path_factory.mktemp(mode)) as served:
        yield served


@pytest.fixture
def tenant(project):
    with ExitStack() as clients:

        def make(kind):
            clients.enter_context((made := Tenant(project, kind)).client)
            return made

        yield make


@pytest.fixture
def ann(tenant):
    return tenant("ann")


@pytest.fixture
def bob(tenant):
    return tenant("bob")
