from tests.support import api  # noqa: F401
