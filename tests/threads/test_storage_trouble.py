"""A database that is full, or slow, in the middle of a run."""

import asyncio
import contextlib
import sqlite3
import threading

import pytest

from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.types import Command
from tests.support import PATIENCE, Api, Conversation, Log, ask, chain, write

THREAD = {"configurable": {"thread_id": "t"}}


class Troubled(sqlite3.Connection):
    """Calls `trouble` as it begins its nth write from now."""

    countdown, trouble = -1, None

    def on_statement(self, statement):
        if statement.upper().startswith("BEGIN IMMEDIATE"):
            self.countdown -= 1
            if self.countdown == 0:
                self.trouble()


@pytest.fixture
def connection():
    with contextlib.closing(
        sqlite3.connect(":memory:", check_same_thread=False, factory=Troubled)
    ) as connection:
        connection.set_trace_callback(connection.on_statement)
        yield connection


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("form", ["sync", "async"])
def test_a_full_disk_fails_the_run_and_the_answer_can_be_given_again(form, connection, durability):
    builder = chain(Log, a=lambda s: {"log": [*ask("?")(s)["log"], "x" * 100_000]}, b=write())
    thread = Conversation(Api(form), builder.compile(SqliteSaver(connection)))
    thread.invoke({})
    connection.execute("pragma max_page_count = 1")
    with pytest.raises(sqlite3.OperationalError, match="full"):
        thread.answer("yes", durability=durability)
    assert thread.log == []
    connection.execute("pragma max_page_count = 1000")
    assert thread.answer("yes")["log"][0] == "yes"


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("nth", [1, 2])
def test_a_run_cancelled_in_a_write_does_not_keep_the_thread_busy(connection, nth, durability):
    graph = chain(Log, a=ask("first"), b=ask("second")).compile(SqliteSaver(connection))
    graph.invoke({}, THREAD)
    cancelled = threading.Event()

    async def main():
        loop, writing = asyncio.get_running_loop(), asyncio.Event()

        def stall():
            loop.call_soon_threadsafe(writing.set)
            cancelled.wait(PATIENCE)

        connection.countdown, connection.trouble = nth, stall
        answer = graph.ainvoke(Command(resume="x"), THREAD, durability=durability)
        running = asyncio.create_task(answer)
        await asyncio.wait_for(writing.wait(), PATIENCE)
        running.cancel()
        await asyncio.wait([running], timeout=0.02)
        cancelled.set()
        await asyncio.wait([running])
        assert running.cancelled()
        await graph.aget_state(THREAD)
        return await graph.ainvoke(Command(resume="x"), THREAD)

    assert asyncio.run(main())["log"] in (["x"], ["x", "x"])
