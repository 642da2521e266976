"""The deploy gate, migrate and replay on many paused threads: python benchmarks/deploy.py [N]"""

import resource
import sys
import tempfile
import time

from langchain_core.messages import AIMessage

from foldgraph import deploy
from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.graph import START, MessagesState, StateGraph
from foldgraph.types import interrupt

TEXT = "word " * 80


def answer(state):
    return {"messages": AIMessage(TEXT)}


def approve(state):
    interrupt("Send it?")


builder = StateGraph(MessagesState).add_sequence([answer, approve]).add_edge(START, "answer")
upgraded = builder.compile(version=2, migrations={1: dict})


def measure(name, work):
    started = time.process_time()
    result = work()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{name:14}{time.process_time() - started:6.1f} CPU s, peak {peak:4.0f} MB  {result}")


def main(count):
    with tempfile.TemporaryDirectory() as folder:
        db = f"{folder}/threads.db"
        with SqliteSaver.from_conn_string(db) as saver:
            earlier = [("user" if n % 2 else "ai", f"{n} {TEXT}") for n in range(19)]
            builder.compile(saver).invoke({"messages": earlier}, {"thread_id": "0"})
            for number in range(1, count):
                saver.copy_thread("0", str(number))
        measure("at the start", lambda: "")
        measure("check", lambda: deploy.check_threads(builder.compile(), db))
        measure("replay", lambda: deploy.replay_all(builder.compile(), db))
        measure("check, v2", lambda: deploy.check_threads(upgraded, db))
        measure("migrate", lambda: deploy.migrate(upgraded, db))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
