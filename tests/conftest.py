import os
import uuid

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

os.environ["LANGSMITH_TRACING"] = "false"
for name in ("FOLDGRAPH_STRICT", "FOLDGRAPH_RECORD", "FOLDGRAPH_AES_KEY", "LANGGRAPH_AES_KEY"):
    os.environ.pop(name, None)


@pytest.fixture
def postgres_url():
    """The URL of an empty schema on the test server, dropped afterwards."""
    server = os.environ.get("FOLDGRAPH_TEST_POSTGRES")
    if not server:
        reason = "set FOLDGRAPH_TEST_POSTGRES to the URL of a scratch PostgreSQL database"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    import psycopg

    schema = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"create schema {schema}")
        yield f"{server}{'&' if '?' in server else '?'}options=-csearch_path%3D{schema}"
        admin.execute(f"drop schema {schema} cascade")
