"""Long work on a Dask cluster, if one was given, or else on this machine's cores."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from .errors import SemcacheError, import_extra
from .machine import Result, Task, abandoned, parallel_map, progress

if TYPE_CHECKING:
    from .parcel import Parcel

Shared = TypeVar("Shared")

_CONNECT_SECONDS, _PATIENCE_SECONDS = 10, 5

_cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


def spread(
    work: Callable[[Shared, Task], Result],
    shared: Shared,
    tasks: Sequence[Task],
    description: str,
    unit: str,
    keep: Callable[[Task, Result], Any] = lambda task, result: result,
) -> list[Any]:
    """`[keep(task, work(shared, task)) for task in tasks]`. `keep` runs here, as soon as its task ends."""
    if cluster := _cluster.get():
        return cluster.spread(work, shared, tasks, description, unit, keep)
    return list(parallel_map(lambda task: keep(task, work(shared, task)), tasks, description, unit))


def in_use() -> bool:
    return _cluster.get() is not None


@contextmanager
def using(client: Any) -> Iterator[None]:
    """Make `spread` use a Dask client, or the scheduler at an address. None changes nothing."""
    with ExitStack() as stack:
        if client is not None:
            cluster = Cluster(stack.enter_context(connected(client)))
            stack.callback(cluster.release)
            stack.callback(_cluster.reset, _cluster.set(cluster))
        yield


@contextmanager
def connected(client: Any) -> Iterator[Any]:
    """The client itself, or one that is open for the block if it was an address."""
    if client is None or isinstance(client, import_extra("distributed", "dask").Client):
        yield client
        return
    if not isinstance(client, str) or not client:
        raise SemcacheError(f"Expected a Dask Client or its scheduler's address, not {client!r}.")
    from distributed import Client

    try:
        opened = Client(client, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SemcacheError(
            f"No Dask scheduler answers at {client}. Check the address, as in tcp://HOST:8786."
        ) from error
    with opened:
        yield opened


class Cluster:
    """Sends each large array once, however many stages of the work use it."""

    def __init__(self, client: Any) -> None:
        if client.status != "running":
            raise SemcacheError(f"The Dask client is {client.status}. Give one that is running.")
        self._client = client
        self._sent: dict[int, tuple[np.ndarray, Any]] = {}  # by id, which holding the array keeps unique
        self._pins: list[Any] = []

    def spread(
        self,
        work: Callable[[Any, Any], Any],
        shared: Any,
        tasks: Sequence[Any],
        description: str,
        unit: str,
        keep: Callable[[Any, Any], Any],
    ) -> list[Any]:
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError

        from .parcel import pack

        if not tasks:
            return []
        parcel, arrays = pack((work, shared))
        inputs = [self._send(parcel), *map(self._send_once, arrays)]
        self._pin(inputs[1:])
        futures = [self._client.submit(_run, pickle.dumps(task), *inputs, pure=False) for task in tasks]
        kept = [None] * len(tasks)
        try:
            with progress(description, len(tasks), unit) as bar:
                for place in self._as_they_end(futures):
                    kept[place] = keep(tasks[place], futures[place].result())
                    futures[place].release()
                    bar.update()
        except (KilledWorker, FutureCancelledError) as error:
            raise SemcacheError(
                "The Dask cluster lost its scheduler, or its workers died again and again, perhaps for want "
                "of memory. Finished work is kept: mend the cluster and run this again."
            ) from error
        finally:
            for future in (*futures, inputs[0]):
                future.release()
        return kept

    def _as_they_end(self, futures: list[Any]) -> Iterator[int]:
        ended: SimpleQueue[int] = SimpleQueue()
        for place, future in enumerate(futures):
            future.add_done_callback(lambda _, place=place: ended.put(place))
        waiting, told = len(futures), False
        while waiting:
            try:
                yield ended.get(timeout=_PATIENCE_SECONDS)
                waiting, told = waiting - 1, False
            except Empty:
                if not told and self._client.status == "running" and not self._client.nthreads():
                    print("The Dask cluster has no worker. Waiting for one.", file=sys.stderr)
                    told = True

    def release(self) -> None:
        for future in (*self._pins, *(future for _, future in self._sent.values())):
            future.release()

    def _send(self, value: Any) -> Any:
        """As a task, which the scheduler can run again: scattered data would die with its worker."""
        import dask

        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            return self._client.submit(_first, value, pure=False)

    def _send_once(self, array: np.ndarray) -> Any:
        if id(array) not in self._sent:
            self._sent[id(array)] = array, self._send(array)
        return self._sent[id(array)][1]

    def _pin(self, arrays: list[Any]) -> None:
        """Between stages Dask would drop all but one copy of each array. It keeps one per waiting task."""
        never = self._client.submit(_first, None, pure=False, resources={"semcache-never": 1})
        copies = len(self._client.nthreads())
        self._pins += [self._client.submit(_first, never, *arrays, pure=False) for _ in range(copies)]


def _first(value: Any, *_: Any) -> Any:
    return value


def _run(task: bytes, parcel: Parcel, *arrays: np.ndarray) -> Any:
    from distributed import get_worker

    worker = get_worker()
    state = worker.state.tasks[worker.get_current_task()]
    token = abandoned.set(lambda: state.state == "cancelled")
    try:
        work, shared = parcel.open(arrays)
        return work(shared, pickle.loads(task))
    finally:
        abandoned.reset(token)
