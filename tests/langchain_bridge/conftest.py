import pytest

pytest.register_assert_rewrite("tests.langchain_bridge.kit")


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def is_async(request):
    return request.param
