"""The same streamed chat, served by foldgraph and by aegra-api: `python -m benchmarks.chat`.

Both servers run on this interpreter, so it needs Python 3.12 and `pip install aegra-api`. Each gets
a new database on the PostgreSQL that `--db` names. Linux only.
"""

import argparse
import asyncio
import json
import os
import random
import re
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

import psycopg

from benchmarks.server import connected

REPLY_TOKENS, QUESTION_WORDS = 60, 20

GRAPH = """
import asyncio, json, random
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from {engine}.graph import START, MessagesState, StateGraph

WORDS = json.load(open("words.json"))

class Model(BaseChatModel):
    _llm_type, _generate = "scripted", None

    async def _astream(self, messages, *arguments, **options):
        for word in random.Random(messages[-1].content).choices(WORDS, k={tokens}):
            await asyncio.sleep({pause})
            yield ChatGenerationChunk(message=AIMessageChunk(word + " "))

model = Model()

async def reply(state):
    return {{"messages": [await model.ainvoke(state["messages"])]}}

graph = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply").compile()
"""


def vocabulary():
    """Made-up words, so that the text does not compress better than prose does."""
    chance = random.Random(0)
    letters = "eeettaaooiinnsshhrrdlcumwfgypb"
    return ["".join(chance.choices(letters, k=chance.randint(2, 8))) for _ in range(3000)]


WORDS = vocabulary()


def foldgraph_server(db, port):
    return "foldgraph", ["foldgraph", "serve", "--db", db, "--port", port], {}


def aegra_server(db, port):
    place = urlsplit(db)
    settings = {
        "POSTGRES_USER": place.username,
        "POSTGRES_PASSWORD": place.password or "none",
        "POSTGRES_HOST": place.hostname,
        "POSTGRES_PORT": str(place.port or 5432),
        "POSTGRES_DB": place.path[1:],
        "AEGRA_CONFIG": "langgraph.json",
        "AUTH_TYPE": "noop",
        "HOST": "127.0.0.1",
        "LOG_LEVEL": "WARNING",
        "OTEL_TARGETS": "",
    }
    options = ["--host", "127.0.0.1", "--port", port, "--log-level", "warning"]
    return "langgraph", ["uvicorn", "aegra_api.main:app", *options], settings


SERVERS = {"foldgraph": foldgraph_server, "aegra-api": aegra_server}


@contextmanager
def new_database(url):
    name = f"benchmark_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield urlsplit(url)._replace(path=f"/{name}").geturl()
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def serving(server, db, pause):
    """Yields the port and the pid."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    engine, command, settings = server(db, str(port))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source = GRAPH.format(engine=engine, tokens=REPLY_TOKENS, pause=pause)
        (folder / "chat.py").write_text(source)
        (folder / "words.json").write_text(json.dumps(WORDS))
        (folder / "langgraph.json").write_text('{"graphs": {"chat": "./chat.py:graph"}}')
        env = os.environ | settings | {"LANGSMITH_TRACING": "false"}
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", *command], cwd=folder, env=env, stdout=log, stderr=log
            )
        try:
            while not is_listening(port):
                if process.poll() is not None:
                    raise RuntimeError((folder / "log").read_text())
                time.sleep(0.1)
            yield port, process.pid
        finally:
            process.kill()
            process.wait()


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


async def converse(port, seed, turns):
    """One client's conversation. Raises if a token or a message is missing."""
    chance = random.Random(seed)
    async with connected(port) as connection:

        async def post(path, body):
            return b"".join([piece async for piece in connection.request("POST", path, body)])

        thread = json.loads(await post("/threads", {}))["thread_id"]
        for turn in range(1, turns + 1):
            question = " ".join(chance.choices(WORDS, k=QUESTION_WORDS))
            body = {
                "assistant_id": "chat",
                "input": {"messages": [{"role": "user", "content": question}]},
                "stream_mode": ["values", "messages-tuple"],
            }
            text = (await post(f"/threads/{thread}/runs/stream", body)).decode()
            events = re.findall(r"event: (\w+)\r?\ndata: (.*)", text)
            tokens = [json.loads(data)[0]["content"] for name, data in events if name == "messages"]
            state = json.loads([data for name, data in events if name == "values"][-1])
            said = [message["content"] for message in state["messages"]]
            words = "".join(tokens).split()
            if (len(said), len(words), said[-1].split()) != (2 * turn, REPLY_TOKENS, words):
                raise RuntimeError(f"Turn {turn} was streamed wrongly:\n{text}")


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def stored_bytes(database):
    """The tables with their indexes, once their dead rows are gone."""
    database.execute("VACUUM FULL")
    query = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
    return int(database.execute(query).fetchone()[0])


def measure(server, url, *, clients, turns, pause):
    async def load(seeds, turns):
        await asyncio.gather(*(converse(port, seed, turns) for seed in seeds))

    with (
        new_database(url) as db,
        serving(server, db, pause) as (port, pid),
        psycopg.connect(db, autocommit=True) as database,
    ):
        asyncio.run(load([-1], 2))  # imports and first connections
        bytes_before, cpu_before = stored_bytes(database), cpu_seconds(pid)
        began = time.perf_counter()
        asyncio.run(load(range(clients), turns))
        seconds, cpu = time.perf_counter() - began, cpu_seconds(pid) - cpu_before
        runs = clients * turns
        return {
            "server CPU, ms a run": 1000 * cpu / runs,
            "stored KB a run": (stored_bytes(database) - bytes_before) / runs / 1000,
            "runs per second": runs / seconds,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--db", required=True, help="a PostgreSQL URL that may create databases")
    parser.add_argument("--clients", type=int, default=20)
    parser.add_argument("--turns", type=int, default=15)
    parser.add_argument("--pause", type=float, default=0.005, help="seconds before each token")
    parser.add_argument("--rounds", type=int, default=3, help="the figures are their medians")
    parser.add_argument("--only", choices=SERVERS)
    given = parser.parse_args()
    options = {"clients": given.clients, "turns": given.turns, "pause": given.pause}
    names = [given.only] if given.only else list(SERVERS)
    rounds = [
        [measure(SERVERS[name], given.db, **options) for name in names] for _ in range(given.rounds)
    ]
    print(" " * 24 + "".join(f"{name:>12}" for name in names) + "       ratio" * (not given.only))
    for figure in rounds[0][0]:
        values = [median(each[figure] for each in tries) for tries in zip(*rounds, strict=True)]
        values += [] if given.only else [values[0] / values[1]]
        print(f"{figure:<24}" + "".join(f"{value:>12.2f}" for value in values))


if __name__ == "__main__":
    main()
