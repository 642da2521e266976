"""Playing a case's actions on one library, and noting all that a user could see."""

import asyncio
import inspect
import warnings
from contextlib import AsyncExitStack

from foldgraph import StateWarning
from tests.differential.building import Builder, Library, World, targets, update
from tests.differential.graphs import END, has_option, writable
from tests.differential.normalising import plain, plain_snapshot, plain_stream


class Player:
    """One library's side of a case.

    After each action, `head`, `nested` and `history` are the thread's snapshots as it gave them.
    """

    def __init__(self, library_name, case, folder, grace):
        self.library, self.case = Library(library_name), case
        self.asynchronous = case.get("async", False)
        self.world = World(grace)
        self.database = f"{folder}/{library_name}.db"
        self.saver = self.library.module("checkpoint.memory").InMemorySaver()
        self.graph = Builder(self.library, self.world, asynchronous=self.asynchronous).compile(
            case["graph"], self.saver if "saver" in case else None
        )
        self.config = {"configurable": {"thread_id": "t"}, "recursion_limit": case["limit"]}
        self.head = self.nested = self.error = None
        self.history, self.warnings = [], []

    def play(self, action, number):
        """Do the `number`th action, and give what was seen of it."""
        self.world.failing, self.world.calls, self.world.exits = action.get("failing", []), [], []
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            work = self._play(action, number)
            seen = asyncio.run(work) if self.asynchronous else _without_a_loop(work)
        self.warnings = [each.message for each in caught if each.category is StateWarning]
        return seen

    def start_of(self, action):
        """The snapshot that `action` starts from."""
        if "back" in action and self.history:
            return self.history[action["back"] % len(self.history)]
        return self.head

    async def _play(self, action, number):
        seen, chunks, self.error = {"calls": [], "error": None, "result": None}, [], None
        async with AsyncExitStack() as stack:
            if self.case.get("saver") == "sqlite":
                self.graph.checkpointer = await self._open_sqlite(stack)
            try:
                seen["result"] = plain(await self._act(action, number, chunks))
            except Exception as error:
                seen["error"], self.error = type(error).__name__, error
            seen |= {"calls": sorted(self.world.calls), "stream": plain_stream(chunks)}
            if "saver" in self.case:
                seen |= await self._read_thread()
        return seen

    async def _open_sqlite(self, stack):
        if self.asynchronous:
            saver = self.library.module("checkpoint.sqlite.aio").AsyncSqliteSaver
            return await stack.enter_async_context(saver.from_conn_string(self.database))
        saver = self.library.module("checkpoint.sqlite").SqliteSaver
        return stack.enter_context(saver.from_conn_string(self.database))

    async def _act(self, action, number, chunks):
        config = self.config
        if "back" in action and self.history:
            config = config | self.start_of(action).config
        elif action.get("inside") and (child := self._paused_subgraph()):
            config = config | child.config
            action = action | {
                "writes": sorted(writable(child.values))[:1] if action["do"] == "edit" else [],
                "as_node": None,
            }
        writes = update(action.get("writes", []), "user", number if "saver" in self.case else 0)
        if action["do"] == "edit":
            as_node = action.get("as_node")
            await self._call("update_state", config, None if as_node == END else writes, as_node)
            return None
        given = self._input(action, writes, number)
        options = self._durability(action)
        if "stream" not in action:
            return await self._call("invoke", given, config, **options)
        nested = "tasks" in action["stream"]  # only its chunks tell which namespace is which
        options |= {"stream_mode": action["stream"], "subgraphs": nested}
        async for chunk in self._iterate("stream", given, config, **options):
            chunks.append(chunk if nested else ((), *chunk))
        return None

    def _paused_subgraph(self):
        children = [task.state for task in self.nested.tasks if task.state] if self.nested else []
        return next((child for child in children if child.next), None)

    def _durability(self, action):
        """LangGraph's "async" may store a join's later progress in an earlier checkpoint.

        Its "sync" crashes a subgraph with checkpointer=False. They differ in nothing else.
        """
        durability = action.get("durability")
        if self.library.name == "langgraph" and "saver" in self.case and durability != "exit":
            durability = (
                "async" if has_option(self.case["graph"], "checkpointer", False) else "sync"
            )
        return {"durability": durability} if durability else {}

    def _input(self, action, writes, number):
        command = self.library.types.Command
        match action["do"]:
            case "input":
                return writes
            case "command":
                goto = targets(self.library, self.case["graph"], action.get("goto", []), number)
                return command(update=writes or None, goto=goto)
            case "answer" if pending := self.pending(action):
                answer = f"answer {number}"
                if "ids" in action:
                    picked = sorted({each % len(pending) for each in action["ids"]})
                    answer = {pending[each].id: f"{answer}.{each}" for each in picked}
                return command(resume=answer, update=writes or None)
        return None

    def pending(self, action):
        """The questions that `action` could answer."""
        start = self.start_of(action)
        waiting = [task for task in start.tasks if task.result is None] if start else []
        return [question for task in waiting for question in sorted(task.interrupts, key=plain)]

    async def _read_thread(self):
        try:
            self.history = [each async for each in self._iterate("get_state_history", self.config)]
            self.head = await self._call("get_state", self.config)
            self.nested = await self._call("get_state", self.config, subgraphs=True)
        except Exception as error:
            return {"state": f"unreadable: {error!r}", "nested": None, "history": None}
        ids = [each.config["configurable"]["checkpoint_id"] for each in reversed(self.history)]
        return {
            "state": plain_snapshot(self.head, ids),
            "nested": plain_snapshot(self.nested, ids),
            "history": [plain_snapshot(each, ids) for each in reversed(self.history)],
        }

    def _method(self, name):
        return getattr(self.graph, f"a{name}" if self.asynchronous else name)

    async def _call(self, name, *arguments, **options):
        result = self._method(name)(*arguments, **options)
        return await result if inspect.isawaitable(result) else result

    async def _iterate(self, name, *arguments, **options):
        items = self._method(name)(*arguments, **options)
        if self.asynchronous:
            async for item in items:
                yield item
        else:
            for item in items:
                yield item


def _without_a_loop(coroutine):
    """Run a coroutine that never waits, so that sync calls are made as a sync program would."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return finished.value
    raise AssertionError("a sync case waited")
