import json

import pytest
from standardwebhooks import Webhook

from tests.server.serving import eventually, refused
from tests.server.tenants import ENV


def received(project, url, count=1):
    eventually(lambda: len(project.receiver.requests(url)) >= count)
    return project.receiver.requests(url)


def test_a_webhook_is_signed_and_has_the_result(project, ann):
    url = project.receiver.url(200)
    run = ann.client.runs.create(None, "echo", input={}, webhook=url, context={"api_key": "k-123"})
    [(headers, body)] = received(project, url)
    told = Webhook(ENV["FOLDGRAPH_WEBHOOK_SECRET"]).verify(body, headers)
    assert told["run_id"] == headers["webhook-id"] == run["run_id"]
    assert (told["status"], told["values"]["log"][0]["lengths"]) == ("success", [5, 0])
    assert b"k-123" not in body


def test_a_redirect_is_a_failure_and_is_tried_again(project, ann):
    url = project.receiver.url(307, 200)
    ann.client.runs.create(None, "echo", input={}, webhook=url)
    first, second = received(project, url, 2)
    assert first[0]["webhook-id"] == second[0]["webhook-id"]
    assert "/elsewhere/200" not in project.receiver.got


def test_runs_that_fail_or_are_cancelled_are_reported(project, ann):
    failed, cancelled = project.receiver.url(200), project.receiver.url(204)
    ann.client.runs.create(None, "echo", webhook=failed)
    run = ann.client.runs.create(None, "echo", input={}, webhook=cancelled, after_seconds=3600)
    ann.client.runs.cancel(run["thread_id"], run["run_id"])
    assert json.loads(received(project, failed)[0][1])["error"]["error"] == "EmptyInputError"
    assert json.loads(received(project, cancelled)[0][1])["status"] == "interrupted"


@pytest.mark.parametrize("form", ["http://localhost:{port}/200", "ftp://{host}/200", "/200"])
def test_only_allowed_hosts_are_accepted(project, ann, form):
    """Each of these is the test's own receiver, under a name that is not on the list."""
    url = form.format(host=project.receiver.host, port=project.receiver.server_port)
    with refused(422, "webhook"):
        ann.client.runs.create(None, "echo", input={}, webhook=url)
    with refused(422, "webhook"):
        ann.client.crons.create("echo", schedule="0 0 1 1 *", input={}, webhook=url)
