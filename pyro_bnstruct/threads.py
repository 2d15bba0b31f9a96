"""How a call uses the cores: torch gets one thread, and independent jobs share the others.

Most tensors here are small. Between their operations torch's own threads would spin, which gains
nothing, and slows every other program on the machine many times over. The number of threads that
the user gave torch says how many jobs run at once, and it never changes a result.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import count, pairwise
from os import getpid
from threading import Event, Lock
from typing import Any, TypeVar

import torch
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# Handing a thread less than this many units of work costs more than it saves.
_LEAST_SHARE = 1e-4

_threads: ContextVar[int | None] = ContextVar("threads", default=None)
# The user's setting, once for each call in progress. A thread that starts during a call would
# otherwise take our single thread for the user's choice.
_settings: list[int] = []
_blas_limits: list[Any] = []
_settings_lock = Lock()


@contextmanager
def own_threads() -> Iterator[None]:
    """Limit torch and NumPy to one thread in the block, and give torch's share to `in_parallel`."""
    if _threads.get() is not None:
        yield
        return
    with _settings_lock:
        setting = max([torch.get_num_threads(), *_settings])
        if not _settings:
            _blas_limits.append(_controller().limit(limits=1, user_api="blas"))
        _settings.append(setting)
        torch.set_num_threads(1)
    token = _threads.set(setting)
    try:
        yield
    finally:
        _threads.reset(token)
        with _settings_lock:
            _settings.remove(setting)
            if not _settings:
                _blas_limits.pop().restore_original_limits()
            torch.set_num_threads(setting)


def thread_count() -> int:
    """Count the jobs that may run at once here."""
    return _threads.get() or 1


def in_parallel(job: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """Apply `job` to each item, on as many threads as the call has, and keep the order.

    The jobs must not share a generator, or run a user's code. Within a job there is one thread.
    """
    items = list(items)
    helpers = min(thread_count(), len(items)) - 1
    if helpers < 1:
        return list(map(job, items))
    outcomes: list[Any] = [None] * len(items)
    turns, ended = count(), Event()
    inference, gradients = torch.is_inference_mode_enabled(), torch.is_grad_enabled()

    def take_turns() -> None:
        _threads.set(1)
        try:
            with torch.inference_mode(inference), torch.set_grad_enabled(gradients):
                while not ended.is_set() and (turn := next(turns)) < len(items):
                    outcomes[turn] = job(items[turn])
        finally:
            ended.set()

    waiting = [_pool(getpid()).submit(copy_context().run, take_turns) for _ in range(helpers)]
    try:
        copy_context().run(take_turns)
    finally:
        wait(begun := [future for future in waiting if not future.cancel()])
    for future in begun:
        future.result()
    return outcomes


def shares_of(items: int, work: float) -> list[slice]:
    """Divide so many items, which take so much `work` in all, evenly among the threads."""
    parts = int(max(1, min(thread_count(), items, work / _LEAST_SHARE)))
    return [slice(*ends) for ends in pairwise(items * part // parts for part in range(parts + 1))]


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Give each process a pool of its own, since a forked one has none of its parent's threads."""
    return ThreadPoolExecutor(initializer=_start_with_one_thread)


def _start_with_one_thread() -> None:
    """Fix a new helper's count, which torch would otherwise copy from a later global setting."""
    torch.get_num_threads()
