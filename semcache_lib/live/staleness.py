"""Which answers come too late: those asked for before a refresh, or before their query was invalidated."""

import asyncio
import threading
from collections import OrderedDict
from typing import TYPE_CHECKING, NamedTuple

from .queries import Key

if TYPE_CHECKING:
    from .contents import Lookup

MOST_INVALIDATIONS = 4096
MOST_MISSES = 4096


class Stamp(NamedTuple):
    issuer: object
    time: int


class Staleness:
    def __init__(self) -> None:
        self._now = self._oldest_valid = 0
        self._invalidated: dict[Key, int] = {}

    def stamp(self) -> Stamp:
        return Stamp(self, self._now)

    def overtaken(self, stamp: Stamp, key: Key) -> bool:
        return stamp.time < self._invalidated.get(key, self._oldest_valid)

    def invalidate(self, key: Key) -> None:
        self._now += 1
        self._invalidated[key] = self._now
        if len(self._invalidated) > MOST_INVALIDATIONS:  # memory stays bounded by refusing more, never less
            self.invalidate_all()

    def invalidate_all(self) -> None:
        self._oldest_valid = self._now = self._now + 1
        self._invalidated = {}


class _Caller(NamedTuple):
    thread: int
    task: asyncio.Task[object] | None

    @classmethod
    def current(cls) -> "_Caller":
        try:
            return cls(threading.get_ident(), asyncio.current_task())
        except RuntimeError:  # no event loop runs on this thread
            return cls(threading.get_ident(), None)

    def owns(self, other: "_Caller") -> bool:
        """A finished task leaves its misses to its thread, as a notebook's cell does to the next."""
        return self.thread == other.thread and (
            not other.task or other.task is self.task or other.task.done()
        )


class Misses:
    """The latest misses of `get`, so that a `put` is judged by when its answer was asked for."""

    def __init__(self) -> None:
        self._waiting: OrderedDict[Key, dict[_Caller, Lookup]] = OrderedDict()  # latest last

    def note(self, misses: "list[Lookup]") -> None:
        if not misses:
            return
        caller = _Caller.current()
        for miss in misses:
            earlier = self._waiting.pop(miss.query.key, {})
            others = {other: theirs for other, theirs in earlier.items() if not caller.owns(other)}
            miss.awaited += sum(mine.awaited for other, mine in earlier.items() if other not in others)
            self._waiting[miss.query.key] = others | {caller: miss}
        while len(self._waiting) > MOST_MISSES + len(misses):
            self._waiting.popitem(last=False)

    def claim(self, keys: list[Key]) -> "list[Lookup | None]":
        """For each key, this caller's miss, or else the latest by any, which may have handed on the work."""
        caller, claimed = _Caller.current(), {}
        for key in filter(self._waiting.__contains__, dict.fromkeys(keys)):
            by_caller = self._waiting[key]
            own = caller if caller in by_caller else next(filter(caller.owns, by_caller), None)
            if own:
                claimed[key] = by_caller[own]
                by_caller[own].awaited -= 1
                if by_caller[own].awaited <= 0:
                    del by_caller[own]
            elif others := [miss for miss in by_caller.values() if miss.awaited]:
                claimed[key] = others[-1]  # and it stays, to bind its own caller too
                others[-1].awaited -= 1
            if not by_caller:
                del self._waiting[key]
        return [claimed.get(key) for key in keys]
