from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.store.memory import InMemoryStore
from tests.support import chain


def test_what_a_store_returns_can_be_kept_in_the_state():
    store, thread = InMemoryStore(), {"configurable": {"thread_id": "1"}}
    store.put(("ann",), "diet", {"likes": ("figs",)})

    def recall(state, store):
        return {"one": store.get(("ann",), "diet"), "found": store.search(("ann",))}

    app = chain(dict, recall=recall).compile(InMemorySaver(), store=store)
    assert repr(app.invoke({}, thread)) == repr(app.get_state(thread).values)
