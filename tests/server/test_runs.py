def test_wait_gives_the_last_state(client, thread):
    result = client.runs.wait(thread, "steps", input={"log": ["in"]})
    assert result == {"log": ["in", "first", "hold", "last"]}
