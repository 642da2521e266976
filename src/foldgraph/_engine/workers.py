"""The threads on which a run's sync code goes side by side, or leaves the event loop.

Handing each job to a thread of its own costs far more than a quick node does. So a run's jobs wait
in one queue, and a thread takes them for as long as any are left. Another thread is called in only
once the last one has begun, which lets that one run first. Quick jobs are then all done by one
thread, and only jobs that wait for something get more.

Making a thread takes as long as a small run. One that is out of work stays for a moment, in case
any run in the process needs it.
"""

from __future__ import annotations

import functools
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, SimpleQueue

Job = Callable[[], None]

_IDLE_SECONDS = 0.05
"""The program cannot end before its idle threads do."""

_idle: list[SimpleQueue[Job]] = []
if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=_idle.clear)


class Workers:
    """Does one run's `jobs` on at most `most` threads. A job must raise nothing."""

    def __init__(self, most: int) -> None:
        self.jobs: deque[Job] = deque()
        self._most = most
        self._at_work: set[object] = set()
        self._lock = threading.Lock()
        self._all_done: Future[None] | None = None

    def set_to_work(self) -> None:
        """See to it that no job has to wait for another, within the limit on threads."""
        while (waiting := len(self.jobs)) and self._has_room():
            has_begun = threading.Event()
            _on_a_thread(functools.partial(self._work, has_begun))
            if waiting == 1:
                return
            has_begun.wait()

    def _has_room(self) -> bool:
        with self._lock:  # a thread that counts here has yet to look at the queue again
            return len(self._at_work) < self._most

    def _work(self, has_begun: threading.Event) -> None:
        job = self._next_job(has_begun)
        has_begun.set()
        while job:
            job()
            job = self._next_job(has_begun)

    def _next_job(self, worker: object) -> Job | None:
        with self._lock:
            if self.jobs and (worker in self._at_work or len(self._at_work) < self._most):
                self._at_work.add(worker)
                return self.jobs.popleft()
            self._at_work.discard(worker)
            if self._all_done and not (self._at_work or self._all_done.done()):
                self._all_done.set_result(None)
            return None

    def close(self) -> Future[None] | None:
        """Drop the jobs that have not begun. If any is under way, give a future of their end."""
        with self._lock:
            self.jobs.clear()
            self._all_done = Future() if self._at_work else None
            return self._all_done


def _on_a_thread(job: Job) -> None:
    try:
        _idle.pop().put(job)
    except IndexError:
        inbox: SimpleQueue[Job] = SimpleQueue()
        inbox.put(job)
        threading.Thread(target=_serve, args=(inbox,), name="foldgraph").start()


def _serve(inbox: SimpleQueue[Job]) -> None:
    while True:
        try:
            inbox.get(timeout=_IDLE_SECONDS)()
        except Empty:
            try:
                return _idle.remove(inbox)
            except ValueError:  # it has been called in just now
                continue
        _idle.append(inbox)
