"""How much memory is free, and the refusal of work that would not fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from joblib import cpu_count

from .address_space import address_limit
from .errors import TooLargeError

_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")
# Addresses kept back for the compiler, the model and each thread, which abort if they cannot have them.
_RESERVE, _RESERVE_PER_CORE = 200_000_000, 100_000_000


def available_memory() -> int:
    """Bytes that this process may still allocate, under a container's limit and `ulimit -v` too."""
    used = psutil.Process().memory_info()
    room = [psutil.virtual_memory().available]
    if limit := address_limit():
        room.append(limit - used.vms - _RESERVE - _RESERVE_PER_CORE * cpu_count())
    if _CGROUP_LIMIT.exists() and (text := _CGROUP_LIMIT.read_text().strip()).isdigit():
        room.append(int(text) - used.rss)
    return max(0, min(room))


@contextmanager
def within_memory() -> Iterator[None]:
    """Also a decorator. Where an estimate fell short, running out of memory is still a one-line refusal."""
    try:
        yield
    except MemoryError as error:
        raise TooLargeError("Out of memory. Use fewer requests, with limit= or --limit.") from error


def require_memory(needed: float, work: str, requests: int) -> None:
    """Refuse work that would not fit. What it needs is taken to grow as the square of the requests."""
    if needed > (room := available_memory()):
        fitting = int(0.9 * requests * (room / needed) ** 0.5)
        raise TooLargeError(
            f"{work} needs about {needed / 1e9:.3g} GB, and {room / 1e9:.3g} GB is free. "
            f"Use a smaller distance, or at most about {fitting:,} requests."
        )
