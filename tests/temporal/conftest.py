import os

import pytest

from tests.temporal.graphs import TARGETS, Journal
from tests.temporal.services import Deployment


@pytest.fixture(autouse=True)
def no_personal_configuration(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        monkeypatch.delenv(name)
    (tmp_path / "temporal.toml").touch()
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "temporal.toml"))


@pytest.fixture
def deployment(tmp_path):
    with Deployment(tmp_path, TARGETS) as deployment:
        yield deployment


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path)
