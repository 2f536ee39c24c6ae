"""Long work on this machine: it uses every core, shows progress, and stops when interrupted."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

Task = TypeVar("Task")
Result = TypeVar("Result")

# Set inside one of many parallel tasks: tells whether its result is no longer wanted.
abandoned: ContextVar[Callable[[], bool] | None] = ContextVar("abandoned", default=None)
_thread_pools = cache(ThreadpoolController)  # finding them takes milliseconds


def progress(description: str, total: int, unit: str, **options: Any) -> tqdm:
    """A text progress bar that appears only once work has proved slow. TQDM_DISABLE=1 hides it."""
    # Bars take turns on one line: a second line needs cursor codes, which logs and notebooks show raw.
    return tqdm(desc=description, total=total, unit=f" {unit}", delay=2, leave=False, position=0, **options)


def one_blas_thread() -> AbstractContextManager[Any]:
    """For products that are small, or that already have a core each: BLAS's threads would only wait."""
    return _thread_pools().limit(limits=1, user_api="blas")


def checkpoint() -> None:
    """End a parallel task that was abandoned. Long loops call this, as only the main thread hears Ctrl-C."""
    if (is_abandoned := abandoned.get()) and is_abandoned():
        raise CancelledError


def parallel_map(
    work: Callable[[Task], Result], tasks: Sequence[Task], description: str = "", unit: str = ""
) -> Iterator[Result]:
    """Yield `work(task)` in order, on one thread per core. `work` should release the GIL.

    With no description there is no progress bar, as for a step of longer work that has its own.
    """
    if len(tasks) < 2 or abandoned.get():  # the cores are already shared out
        for task in tasks:
            checkpoint()
            yield work(task)
        return
    ended = threading.Event()
    pool = ThreadPoolExecutor(cpu_count(), initializer=abandoned.set, initargs=(ended.is_set,))
    hidden = {} if description else {"disable": True}
    with one_blas_thread(), progress(description, len(tasks), unit, **hidden) as bar:
        try:
            for result in pool.map(work, tasks):
                bar.update()
                yield result
        finally:
            ended.set()
            pool.shutdown(cancel_futures=True)
