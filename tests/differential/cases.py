"""Random cases, as plain data that can be printed, shrunk and pasted into a test.

A case is a dict of
    graph, script   a graph, and the actions that are done to it
    limit           the recursion limit
    async           whether the async methods are used
    saver           "memory" or "sqlite"; without one, each action is a run of its own
    reload          whether each action gets a freshly compiled graph, and a new SQLite saver
    twin            the values of the last three for foldgraph's second player

An action has "do", which is one of
    input       run with new values for `writes`
    continue    run with None
    answer      run with Command(resume=): bare, or for the pending interrupts that `ids` picks
    command     run with Command(update=, goto=)
    edit        update_state, perhaps `as_node`
It starts `back` so many checkpoints in the history, or `inside` a paused subgraph, or else at the
head. A run may `stream` these modes, and have a `durability` and `failing` nodes.

A graph is a dict of
    keys, input, output     the keys of its three schemas
    schema                  "dataclass" or "pydantic", if they and its views are not TypedDicts
    nodes                   name -> node
    edges                   [source, target]; a list of sources is a join
    routers                 {"after": source, "choices": ..., "view": keys, "mapped": True}
    checkpointer, interrupt_before, interrupt_after     as for `compile`

A node is either {"graph": graph} or a function that, in this order,
    view        reads these keys, which may be private
    says        writes to the custom stream
    flaky       fails its first attempt, and has a retry policy
    asks        calls `interrupt` so many times
    calls       invokes these graphs
    writes, overwrites      returns these keys
    goto        returns a Command with one of these choices
    again       adds a second Command, which writes these keys
    parent      returns {"writes": keys, "goto": targets} as a Command.PARENT instead
and may have `defer`, `handler` (the keys that its error handler writes) and `blocking` (a sync
function, in an async run too).

A choice is a list of targets, where ">name" is a Send. What a node or router writes or chooses
depends on everything that it read, so a wrong read shows in all that follows.

A key is named `kind` or `kind_suffix`, and its kind decides its type and its channel.
"""

from random import Random

START, END = "__start__", "__end__"
NAMES = ("B", "a", "c", "m", "n10", "n2", "z")  # their order as strings is the fold order
DEEPEST = 2
ALL_MODES = ["values", "updates", "custom", "tasks"]

REDUCED = ("log", "text", "total", "window", "seen", "facts", "best", "joined")
PLAIN = ("last", "maybe")
CHANNELS = ("topic", "archive", "flash", "anyone", "untracked")
MANAGED = ("remaining", "final")
KINDS = (*REDUCED, *PLAIN, *CHANNELS, *MANAGED)
TRANSIENT = ("topic", "flash", "anyone", "untracked")
GROWING = ("log", "text", "total", "archive", "topic")


def single_run(seed):
    """A graph without a checkpointer, invoked and streamed on the same input."""
    random = Random(f"run {seed}")
    graph = random_graph(random)
    start = _input(random, graph) | _failures(random, graph, 0.1)
    fewer_modes = ["values", *some(random, ["updates", "custom"], 0, 2)]
    script = [start, start | {"stream": ALL_MODES}, start | {"stream": fewer_modes}]
    return _case(random, graph, script)


def thread(seed):
    """A graph with a checkpointer, and several things done to one thread of it."""
    random = Random(f"thread {seed}")
    graph = random_graph(random, durable=True)
    first = _input if random.random() < 0.9 else random.choice([_edit, _command])
    later = random.choices(
        [_input, _continue, _answer, _command, _edit], [2, 4, 7, 1, 3], k=random.randint(3, 7)
    )
    script = [make(random, graph) for make in (first, *later)]
    for position, action in enumerate(script):
        if position and random.random() < (0.35 if action["do"] in ("continue", "edit") else 0.06):
            action["back"] = random.randint(0, 5)
        elif action["do"] in ("continue", "edit", "answer") and random.random() < 0.15:
            action["inside"] = True
        if action["do"] != "edit":
            action |= _failures(random, graph, 0.15)
            if random.random() < 0.5:
                action["stream"] = ALL_MODES
            if random.random() < 0.25:
                action["durability"] = random.choice(["sync", "async", "exit"])
    return _case(random, graph, script, "sqlite" if random.random() < 0.2 else "memory")


def _case(random, graph, script, saver=None):
    case = {"graph": graph, "script": script, "limit": random.choice([3, 5, 8, 8, 10, 10])}
    case["async"] = random.random() < 0.4
    for each in all_graphs(graph):
        if schema := random.choice([None, None, None, "dataclass", "pydantic"]):
            each["schema"] = schema
    opposites = {"async": not case["async"]}
    if saver:
        case |= {"saver": saver, "reload": random.random() < 0.15}
        opposites["saver"] = "memory" if saver == "sqlite" else "sqlite"
        opposites["reload"] = not case["reload"]
    return case | {"twin": dict(some(random, list(opposites.items()), 1, 3))}


def _failures(random, graph, probability):
    functions = [name for name, node in all_nodes(graph) if "graph" not in node]
    handled = [name for name, node in all_nodes(graph) if "handler" in node]
    if handled and random.random() < 0.5:
        return {"failing": [random.choice(handled)]}
    return {"failing": [random.choice(functions)]} if random.random() < probability else {}


def _input(random, graph):
    return {
        "do": "input",
        "writes": some(random, writable(graph.get("input", graph["keys"])), 0, 3),
    }


def _continue(random, graph):
    return {"do": "continue"}


def _answer(random, graph):
    action = {"do": "answer"}
    if random.random() < 0.5:
        action["ids"] = some(random, range(4), 1, 4)
    if random.random() < 0.1:
        action["writes"] = some(random, writable(graph["keys"]), 1, 2)
    return action


def _command(random, graph):
    names = list(graph["nodes"])
    sends = [f">{name}" for name in names if not subgraphs(graph["nodes"][name])]
    goto = some(random, names + sends[-2:], 0, 2)
    writes = some(random, writable(graph["keys"]), 0 if goto else 1, 2)
    return {"do": "command", "writes": writes, "goto": goto}


def _edit(random, graph):
    action = {"do": "edit", "writes": some(random, writable(graph["keys"]), 0, 2)}
    if random.random() < 0.6:
        action["as_node"] = random.choice([*graph["nodes"], *graph["nodes"], START, END])
    return action


def random_graph(random, *, durable=False):
    """With `durable`, it also has what needs a checkpointer."""
    graph = _Draft(random, durable).graph
    _forget_where_sent(graph)
    return graph


def _forget_where_sent(graph):
    """Parallel calls of a subgraph that remembers would race for its one namespace.

    And in a retried node, LangGraph skips such a subgraph and gives its last result again.
    """
    for name, node in all_nodes(graph):
        if node.get("flaky") or repr(f">{name}") in repr(graph):
            for child in (each for top in subgraphs(node) for each in all_graphs(top)):
                if child.get("checkpointer"):
                    del child["checkpointer"]


def subgraphs(node):
    return [node["graph"]] if "graph" in node else node.get("calls", [])


def all_graphs(graph):
    yield graph
    for node in graph["nodes"].values():
        for child in subgraphs(node):
            yield from all_graphs(child)


def all_nodes(graph):
    return [pair for each in all_graphs(graph) for pair in each["nodes"].items()]


def nodes_under(graph, checkpointer):
    """The names of the nodes, at any depth, inside the subgraphs that have this `checkpointer`."""
    chosen = [each for each in all_graphs(graph) if each.get("checkpointer") is checkpointer]
    return {name for each in chosen for name, _ in all_nodes(each)}


def kind_of(key):
    return key.partition("_")[0]


def writable(keys):
    return [key for key in keys if kind_of(key) not in MANAGED]


def some(random, items, fewest, most):
    return random.sample(items, min(len(items), random.randint(fewest, most)))


class _Draft:
    def __init__(self, random, durable, parent=None, owner=""):
        self.random, self.durable, self.parent = random, durable, parent
        self.depth = parent.depth + 1 if parent else 0
        names = some(random, NAMES, 1, 3) if parent else some(random, NAMES, 2, 6)
        self.names = [f"{owner}_{name}" if owner else name for name in names]
        self.owner = owner
        self.keys = self.pick_keys()
        self.graph = {"keys": self.keys, "nodes": {}, "edges": [], "routers": []}
        for schema in ("input", "output"):
            if self.chance(0.15):
                self.graph[schema] = some(random, writable(self.keys), 1, 3)
        for name in self.names:
            self.graph["nodes"][name] = self.node(name)
        self.connect()
        if durable:
            self.add_persistence()

    def chance(self, probability):
        return self.random.random() < probability

    def pick_keys(self):
        keys = some(self.random, REDUCED, 1, 3) + some(self.random, PLAIN, 0, 1)
        keys += [self.random.choice(kinds) for kinds in (CHANNELS, MANAGED) if self.chance(0.25)]
        if self.parent:
            keys += some(self.random, self.parent.keys, 1, 2)
            # A subgraph hands back what it was given, which would double such a key at each call.
            keys = [f"{kind_of(k)}_{self.depth}" if kind_of(k) in GROWING else k for k in keys]
        return list(dict.fromkeys(keys))

    def view(self):
        private = [f"{kind}_private" for kind in ("window", "last") if self.chance(0.35)]
        return some(self.random, self.keys, 1, 3) + private

    def writes(self, keys):
        # Plain keys are written less often, or most parallel steps would end in a conflict.
        chosen = some(self.random, writable(keys), 0 if self.chance(0.2) else 1, 3)
        if "untracked" in chosen:  # LangGraph forgets that a task ran if it wrote nothing else
            chosen = list(dict.fromkeys([keys[0], *chosen]))
        return [key for key in chosen if kind_of(key) not in PLAIN or self.chance(0.3)]

    def node(self, name):
        node = {"defer": True} if self.chance(0.12) else {}
        nests = self.depth < DEEPEST and self.chance(0.2 / (1 + self.depth))
        if nests and self.chance(0.6):
            return node | {"graph": _Draft(self.random, self.durable, self, name).graph}
        if nests:
            owners = [name, f"{name}2"][: self.random.randint(1, 2)]
            node["calls"] = [_Draft(self.random, self.durable, self, o).graph for o in owners]
        if self.chance(0.25):
            node["view"] = self.view()
        node["writes"] = self.writes(list(dict.fromkeys(self.keys + node.get("view", []))))
        # A key that starts absent keeps its first Overwrite wrapped in LangGraph.
        reduced = [key for key in self.keys if kind_of(key) in REDUCED and key != "joined"]
        if reduced and self.chance(0.1):
            node["overwrites"] = [self.random.choice(reduced)]
        for flag, probability in (("says", 0.25), ("blocking", 0.2), ("flaky", 0.04)):
            if self.chance(probability):
                node[flag] = True
        if self.chance(0.05):
            node["handler"] = self.writes(self.keys)
        if self.durable and self.chance(0.25):
            node["asks"] = self.random.choice([1, 1, 2, 3])
        if self.chance(0.2):
            node["goto"] = self.choices(name)
            if self.chance(0.2):
                # LangGraph's "tasks" stream leaves out a None that is written over.
                node["again"] = self.writes([key for key in self.keys if key != "maybe"])
        elif self.parent and self.chance(0.12):
            caller = next(n for n in self.parent.names if self.owner in (n, f"{n}2"))
            [goto, *_] = self.parent.choices(caller)
            node["parent"] = {"writes": self.writes(self.parent.keys), "goto": goto}
        return node

    def choices(self, source):
        """Sends only go forward, so that their number stays small."""
        later = self.names[self.names.index(source) + 1 :] if source != START else self.names

        def target():
            if later and self.chance(0.3):
                return f">{self.random.choice(later)}"
            return self.random.choice(self.names if self.chance(0.3) else [*later, END])

        sizes = [
            self.random.choice([0, 1, 1, 1, 2, 2, 3]) for _ in range(self.random.randint(1, 3))
        ]
        return [[target() for _ in range(size)] for size in sizes]

    def connect(self):
        edges = self.graph["edges"]
        for position, name in enumerate(self.names):
            earlier = self.names[:position]
            if len(earlier) > 1 and self.chance(0.25):
                edges.append([some(self.random, earlier, 2, 3), name])
            elif not earlier or self.chance(0.85):
                sources = some(self.random, [START, *earlier, *earlier[-1:]], 1, 2)
                edges += [[source, name] for source in dict.fromkeys(sources)]
            if self.chance(0.15):
                edges.append([name, END])
        for source in (START, *self.names):
            if self.chance(0.1 if source == START else 0.3):
                self.graph["routers"].append(self.router(source))

    def router(self, source):
        router = {"after": source, "choices": self.choices(source)}
        # Without a view of its own, LangGraph's router has that of its node.
        node = self.graph["nodes"].get(source, {})
        narrowed = "view" in node or "graph" in node
        narrowed |= source == START and bool("input" in self.graph or self.parent)
        if narrowed or self.chance(0.3):
            router["view"] = self.view()
        if self.chance(0.3):
            router["mapped"] = True
        return router

    def add_persistence(self):
        if self.parent and self.chance(0.35):
            self.graph["checkpointer"] = self.chance(0.6)
        for option in ("interrupt_before", "interrupt_after"):
            if self.chance(0.15):
                self.graph[option] = some(self.random, self.names, 1, 2)
