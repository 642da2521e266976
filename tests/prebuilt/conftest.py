import warnings

import pytest

from tests.prebuilt.scripted import engine


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def on_loop(request):
    return request.param


@pytest.fixture
def on_both():
    """Runs a scenario on each engine, requires the same result, and gives it.

    An error fails the test, unless it is of the class that `raises` names. Then both must raise it.
    """

    def outcome(scenario, name, raises):
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            if raises is None:
                return scenario(engine(name))
            with pytest.raises(Exception) as caught:
                scenario(engine(name))
        # The engines have classes of their own, so the class is known by its name.
        assert caught.typename == raises, f"{name} raised {caught.value!r}"
        # A tool's error is the tool's own, or is shown to a model, so its words count too.
        return str(caught.value) if raises.startswith("Tool") else None

    def compare(scenario, raises=None):
        ours = outcome(scenario, "foldgraph", raises)
        assert ours == outcome(scenario, "langgraph", raises)
        return ours

    return compare
