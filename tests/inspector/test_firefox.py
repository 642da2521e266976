import pytest

from tests.inspector.main_paths import *  # noqa: F403
from tests.inspector.support import launched

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def browser():
    with launched("firefox") as firefox:
        yield firefox
