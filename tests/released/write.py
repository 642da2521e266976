"""Write the fixtures in `format_1/` with the released code:

    python -m tests.released.write

Run it only to add a story. The dumps are text, as SQLite's `.dump` gives it.
"""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

RELEASE = "75242e8"
FIXTURES = Path(__file__).with_name("format_1")


def dump(db):
    with closing(sqlite3.connect(db)) as conn:
        (FIXTURES / f"{db.stem}.sql").write_text("\n".join(conn.iterdump()) + "\n", "utf-8")


def record(name, entries):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    (FIXTURES / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write_checkpoints(db):
    from foldgraph.checkpoint.sqlite import SqliteSaver
    from tests.released.threads import STORIES, history

    with SqliteSaver.from_conn_string(db) as saver:
        for story in STORIES:
            story(saver).pause()
        record("checkpoints", {story.__name__: history(story(saver)) for story in STORIES})
    dump(db)


def write_store(db):
    from foldgraph.store.sqlite import SqliteStore
    from tests.released.others import CENTURY, INDEX, ITEMS

    with SqliteStore.from_conn_string(db, index=INDEX) as store:
        for (namespace, key), value in ITEMS.items():
            store.put(namespace, key, value, ttl=CENTURY / 60 if key == "pets" else None)
        store.put(("gone",), "expired", {"text": "abc"}, ttl=1e-6)
        found = store.search(("users",))
        record("store", {each.key: [str(each.created_at), str(each.updated_at)] for each in found})
    dump(db)


def write_cache(db):
    from foldgraph.cache.sqlite import SqliteCache
    from tests.released.others import CACHED, ITEMS, cached_graph

    with closing(SqliteCache(path=db)) as cache:
        cached_graph(cache, []).invoke({"log": ["in"]})
        cache.set({CACHED: (ITEMS, None)})
    dump(db)


def write_server(db):
    from tests.released.others import Served, answers

    served = Served()
    with served.client(db) as client:

        def run(thread, graph, **options):
            body = {"assistant_id": graph, "input": {"log": ["in"]}, **options}
            return client.post(f"/threads/{thread}/runs", json=body).json()["run_id"]

        for thread in ("empty", "finished", "paused", "failed", "cut"):
            client.post("/threads", json={"thread_id": thread, "metadata": {"name": thread}})
        for thread, graph in [("finished", "plain"), ("paused", "asking"), ("failed", "failing")]:
            started = run(thread, graph, metadata={"by": "ann"}, stream_mode=["values", "updates"])
            client.get(f"/threads/{thread}/runs/{started}/join")
        client.put("/store/items", json={"namespace": ["a", "b"], "key": "k", "value": {"n": 1}})
        record("server", answers(client))
        # The dump is what a crash would leave: one run in its second step, and one behind it.
        run("cut", "slow", context={"user": "ann"}, durability="sync")
        run("cut", "slow", context={"user": "bob"}, multitask_strategy="enqueue")
        assert served.reached.wait(30)
        dump(db)
        served.gate.set()


def main():
    if sys.argv[1:]:
        import foldgraph

        folder = Path(sys.argv[1])
        assert Path(foldgraph.__file__).is_relative_to(folder), "this is not the released code"
        for write in (write_checkpoints, write_store, write_cache, write_server):
            write(folder / f"{write.__name__.removeprefix('write_')}.db")
        return
    with tempfile.TemporaryDirectory() as folder:
        source = subprocess.check_output(["git", "archive", RELEASE, "src"])
        subprocess.run(["tar", "-x", "-C", folder], input=source, check=True)
        released = os.environ | {"PYTHONPATH": f"{folder}/src"}
        subprocess.run([sys.executable, "-m", __spec__.name, folder], env=released, check=True)


if __name__ == "__main__":
    main()
