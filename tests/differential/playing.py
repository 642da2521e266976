"""Playing a case's actions on one library, and noting all that a user could see.

What is seen of an action is a dict of plain data, without ids or the order in which tasks finish:
    calls                   what each node and router read
    error, result, stream   what the caller got
    state, nested, history  the thread afterwards: `get_state`, the same with subgraphs, and
                            `get_state_history` with the oldest checkpoint first
"""

import asyncio
import inspect
import warnings
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from itertools import groupby
from tempfile import TemporaryDirectory

from foldgraph import StateWarning
from tests.differential.building import Builder, Library, World, canonical, targets, update
from tests.differential.cases import END, writable


class Player:
    """One side of a case. `plant` may replace each compiled graph with a faulty one.

    After each action, `head`, `nested` and `history` are the thread's snapshots as it gave them.
    """

    library = Library("foldgraph")

    def __init__(self, case, grace, plant=None):
        self.case, self.plant = case, plant
        self.asynchronous = case.get("async", False)
        self.world = World(grace)
        self.config = {"configurable": {"thread_id": "t"}, "recursion_limit": case["limit"]}
        self.memory = self.library.module("checkpoint.memory").InMemorySaver()
        self.runner, self.connection = asyncio.Runner(), AsyncExitStack()
        self.graph = self.folder = self.head = self.nested = None
        self.history, self.warnings, self.raised = [], [], ""

    def close(self):
        self._run(self.connection.aclose())
        self.runner.close()
        if self.folder:
            self.folder.cleanup()

    def play(self, action, number):
        """Do the `number`th action, and give what was seen of it."""
        self.world.failing, self.world.calls, self.world.exits = action.get("failing", []), [], []
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            seen = self._run(self._play(action, number))
        self.warnings = [each.message for each in caught if each.category is StateWarning]
        return seen

    def _run(self, work):
        if not self.asynchronous:
            return _without_a_loop(work)
        # Leaving the pool waits for sync nodes, which would else run on into the next action.
        with ThreadPoolExecutor(16) as pool:
            self.runner.get_loop().set_default_executor(pool)
            return self.runner.run(work)

    def start_of(self, action):
        """The snapshot that `action` starts from."""
        if "back" in action and self.history:
            return self.history[action["back"] % len(self.history)]
        return self.head

    async def _play(self, action, number):
        if self.graph is None or self.case.get("reload"):
            await self._load()
        seen, chunks, self.raised = {"error": None, "result": None}, [], ""
        try:
            seen["result"] = plain(await self._act(action, number, chunks))
        except Exception as error:
            seen["error"] = type(error).__name__
            self.raised = "\n".join([str(error), *getattr(error, "__notes__", ())])
        seen |= {"calls": sorted(self.world.calls), "stream": plain_stream(chunks)}
        return seen | (await self._read_thread() if "saver" in self.case else {})

    async def _load(self):
        await self.connection.aclose()
        builder = Builder(self.library, self.world, asynchronous=self.asynchronous)
        graph = builder.compile(self.case["graph"], await self._open_saver())
        self.graph = self.plant(graph) if self.plant else graph

    async def _open_saver(self):
        if self.case.get("saver") != "sqlite":
            return self.memory if "saver" in self.case else None
        self.folder = self.folder or TemporaryDirectory()
        path = f"{self.folder.name}/threads.db"
        if self.asynchronous:
            saver = self.library.module("checkpoint.sqlite.aio").AsyncSqliteSaver
            return await self.connection.enter_async_context(saver.from_conn_string(path))
        saver = self.library.module("checkpoint.sqlite").SqliteSaver
        return self.connection.enter_context(saver.from_conn_string(path))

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
        """Only one that its node's code names: LangGraph shows no other."""
        tasks = zip(self.head.tasks, self.nested.tasks, strict=True) if self.nested else ()
        children = [nested.state for plain, nested in tasks if plain.state]
        return next((child for child in children if child.next), None)

    def _durability(self, action):
        return {"durability": action["durability"]} if "durability" in action else {}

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
                if action.get("by id", "ids" in action):
                    picked = sorted({each % len(pending) for each in action.get("ids", [0])})
                    answer = {pending[at].id: f"{answer}.{at}" if at else answer for at in picked}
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


def plain(value):
    if value is None or isinstance(value, str | int):
        return value
    match type(value).__name__, value:
        case "Interrupt", _:
            return f"Interrupt({value.value})"
        case "Overwrite", _:
            return {"Overwrite": plain(value.value)}
        case "State", _:
            return plain(vars(value))
        case _, BaseException():
            return type(value).__name__
        case _, {"__interrupt__": list() | tuple() as questions}:
            rest = {key: each for key, each in value.items() if key != "__interrupt__"}
            return plain(rest) | {"__interrupt__": sorted(map(plain, questions))}
        case _, dict():
            return {key: plain(each) for key, each in value.items()}
        case _, list() | tuple():
            return [plain(each) for each in value]
    return value


def plain_stream(chunks):
    """The chunks of each namespace. A task's id becomes its name and its number among those."""
    labels, counts, streams = {}, Counter(), defaultdict(list)
    for namespace, mode, payload in chunks:
        where = "|".join(labels.get(part.partition(":")[2], part) for part in namespace)
        if mode == "tasks":
            if "input" in payload:
                mode = "start"
                counts[where, payload["name"]] += 1
                labels[payload["id"]] = f"{payload['name']}#{counts[where, payload['name']]}"
            else:
                payload = payload | {
                    "interrupts": sorted(e["value"] for e in payload["interrupts"])
                }
            payload = payload | {"id": labels.get(payload["id"])}
        streams[where].append((mode, plain(payload)))
    return {where: _in_fixed_order(events) for where, events in streams.items()}


def _in_fixed_order(events):
    def comes_as_tasks_finish(event):
        mode, payload = event
        return mode != "start" and (mode != "values" or "__interrupt__" in payload)

    ordered = []
    for unordered, group in groupby(events, comes_as_tasks_finish):
        chunks = list(group)
        ordered += sorted(chunks, key=canonical) if unordered else chunks
    return ordered


def plain_snapshot(snapshot, ids):
    """`ids` are the thread's checkpoints, oldest first. Each is replaced by its position."""

    def position(config):
        found = config and config["configurable"].get("checkpoint_id")
        return ids.index(found) if found in ids else bool(found)

    metadata = snapshot.metadata or {}
    return {
        "values": plain(snapshot.values),
        "next": list(snapshot.next),
        "source": metadata.get("source"),
        "step": metadata.get("step"),
        "position": position(snapshot.config),
        "parent": position(snapshot.parent_config),
        "interrupts": sorted(plain(snapshot.interrupts)),
        "tasks": [_plain_task(task) for task in snapshot.tasks],
    }


def _plain_task(task):
    nested = hasattr(task.state, "values") and not isinstance(task.state, dict)
    return {
        "name": task.name,
        "path": list(task.path),
        "failed": task.error is not None,
        "interrupts": sorted(plain(task.interrupts)),
        "result": plain(task.result),
        "state": plain_snapshot(task.state, []) if nested else task.state is not None,
    }
