import warnings

import pytest

from tests.prebuilt.scripted import engine


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def on_loop(request):
    return request.param


@pytest.fixture
def on_both():
    """Runs a scenario on each engine, requires the same outcome, and gives it."""

    def outcome(scenario, name):
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                return scenario(engine(name))
        except (ValueError, KeyError, RecursionError) as error:
            return f"raised {type(error).__name__}"
        except Exception as error:
            if not type(error).__name__.startswith("Tool"):
                raise
            return f"raised {error!r}"

    def compare(scenario):
        ours = outcome(scenario, "foldgraph")
        assert ours == outcome(scenario, "langgraph")
        return ours

    return compare
