"""Whoever is told of success has their writes in the thread."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from foldgraph.errors import StateWarning, ThreadConflictError
from foldgraph.types import interrupt
from tests.support import AT_ONCE, PATIENCE, Log, ask, chain, mark, parallel, raises, single


class Gate:
    """Holds the first run that reaches it, while the test does something else."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def __call__(self, state):
        if not self.reached.is_set():
            self.reached.set()
            assert self.opened.wait(PATIENCE)

    @contextmanager
    def holding(self, function, *args, **options):
        with ThreadPoolExecutor(1) as pool:
            held = pool.submit(function, *args, **options)
            assert self.reached.wait(PATIENCE)
            try:
                yield held
            finally:
                self.opened.set()


def at_once(*calls):
    """What each call returned or raised."""
    barrier = threading.Barrier(len(calls), timeout=PATIENCE)
    with ThreadPoolExecutor(len(calls)) as pool:
        futures = [pool.submit(lambda call: (barrier.wait(), call())[1], call) for call in calls]
    return [each.exception() or each.result() for each in futures]


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize("nested", [False, True])
def test_of_two_overlapping_runs_the_overtaken_one_is_told(thread_of, durability, nested):
    gate = Gate()
    builder = chain(Log, wait=gate, reply=lambda state: {"log": [f"re:{state['log'][-1]}"]})
    if nested:
        options = {"retry_policy": AT_ONCE, "error_handler": mark("handler"), "merge": "changes"}
        builder = single(Log, builder.compile(), **options)
    thread = thread_of(builder)
    with gate.holding(thread.invoke, {"log": ["x"]}, durability=durability) as first:
        second = thread.invoke({"log": ["y"]})
    with raises(ThreadConflictError, "'t'"):
        first.result()
    assert thread.log == second["log"]
    assert thread.log[-2:] == ["y", "re:y"]


def test_an_edit_during_a_run_is_kept_and_the_run_is_told(thread_of):
    gate = Gate()
    thread = thread_of(chain(Log, wait=gate, a=mark("a")))
    with gate.holding(thread.invoke, {}) as running:
        thread.edit({"log": ["edit"]})
    assert isinstance(running.exception(), ThreadConflictError)
    assert thread.invoke(None) == {"log": ["edit", "a"]}


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize("nested", [False, True])
def test_a_second_answer_is_refused_while_the_first_is_at_work(thread_of, durability, nested):
    gate, paid = Gate(), []

    def pay(state):
        paid.append(interrupt("pay?"))
        gate(state)

    thread = thread_of(single(Log, single(Log, pay).compile() if nested else pay))
    thread.invoke({})
    with gate.holding(thread.answer, "first", durability=durability) as first:
        assert thread.questions == []
        with raises(ThreadConflictError, "not used", "invoke(None"):
            thread.answer("second")
    assert (first.exception(), paid) == (None, ["first"])


def test_simultaneous_answers_run_the_node_once(thread_of):
    paid = []
    thread = thread_of(single(Log, lambda state: paid.append(interrupt("pay?"))))
    for turn in range(5):
        thread.invoke({})
        outcomes = at_once(*[lambda turn=turn: thread.answer(turn)] * 4)
        errors = [each for each in outcomes if isinstance(each, Exception)]
        assert len(errors) == 3
        assert {type(each) for each in errors} <= {ThreadConflictError, StateWarning}
    assert paid == list(range(5))


def test_simultaneous_edits_and_runs_lose_nothing_that_was_acknowledged(thread_of):
    thread = thread_of(single(Log, lambda state: None))
    thread.invoke({})
    for turn in range(5):
        tags = [(turn, n) for n in range(4)]
        methods = [thread.invoke, thread.edit] * 2
        outcomes = at_once(
            *(lambda m=m, t=t: m({"log": [t]}) for m, t in zip(methods, tags, strict=True))
        )
        kept = [tag for tag, each in zip(tags, outcomes, strict=True) if isinstance(each, dict)]
        assert {type(each) for each in outcomes} <= {dict, ThreadConflictError}
        assert kept
        assert all(thread.log.count(tag) == 1 for tag in kept)


def test_a_run_that_was_given_up_for_dead_is_fenced(thread_of):
    gate = Gate()
    thread = thread_of(single(Log, lambda s: (ask("?")(s), gate(s))[0]))
    thread.invoke({})
    with gate.holding(thread.answer, "yes") as stuck:
        assert thread.invoke(None) == {"log": ["yes"]}
    assert isinstance(stuck.exception(), ThreadConflictError)
    assert thread.log == ["yes"]


def test_reading_during_a_run_does_not_disturb_it(thread_of):
    gate = Gate()
    thread = thread_of(parallel(Log, a=mark("a"), wait=gate))
    with gate.holding(thread.invoke, {}) as running:
        assert "wait" in thread.state().next
        assert len(thread.history()) == 2
    assert running.result() == {"log": ["a"]}


def test_a_batch_of_different_threads_has_no_conflict(thread_of):
    thread = thread_of(parallel(Log, a=mark("a"), b=mark("b")))
    configs = [{"configurable": {"thread_id": n}} for n in range(8)]
    results = thread.api.batch(thread.graph, [{"log": [n]} for n in range(8)], configs)
    assert results == [thread.state(at=config).values for config in configs]


@pytest.mark.parametrize("method", ["edit", "invoke"])
def test_a_node_that_changes_its_own_thread_is_named(thread_of, method):
    inner = thread_of(chain(Log, meddler=mark("inner")))
    outer = thread_of(chain(Log, meddler=lambda state: getattr(inner, method)({}) and None))
    with raises(ThreadConflictError, "own node 'meddler'", "thread_id of its own"):
        outer.invoke({})
