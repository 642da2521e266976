"""The default retry policy treats the two common HTTP clients alike."""

import httpx
import pytest
import requests

from tests.support import AT_ONCE, Log, flaky, mark, single


def is_retried(error):
    graph = single(Log, flaky(mark("a"), error), retry_policy=AT_ONCE).compile()
    try:
        return graph.invoke({"log": []}) == {"log": ["a"]}
    except type(error):
        return False


@pytest.mark.parametrize("status", [400, 404, 429, 500, 503])
def test_a_status_is_retried_if_the_server_is_busy_or_broken(status):
    response = requests.Response()
    response.status_code = status
    errors = [
        requests.HTTPError(response=response),
        httpx.HTTPStatusError("failed", request=None, response=httpx.Response(status)),
    ]
    assert [is_retried(error) for error in errors] == [status >= 429] * 2


@pytest.mark.parametrize(
    "kind",
    [
        *(requests.ConnectionError, requests.ConnectTimeout, requests.ReadTimeout),
        *(requests.exceptions.ChunkedEncodingError, httpx.ConnectError, httpx.ReadTimeout),
    ],
)
def test_lost_connections_and_timeouts_are_retried(kind):
    assert is_retried(kind("failed"))


def test_a_malformed_request_is_not():
    assert not is_retried(requests.exceptions.MissingSchema("failed"))
