"""How much memory is free, and the refusal of work that would not fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from joblib import cpu_count

from .address_space import address_limit
from .errors import TooLargeError

FEWER_REQUESTS = "Take the first requests, with limit= or --limit."
_CGROUP_LIMITS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")
# Addresses kept back for the compiler, the model and each thread, which abort if they cannot have them.
_RESERVE, _RESERVE_PER_CORE = 200_000_000, 100_000_000


def available_memory() -> int:
    """Bytes that this process may still allocate, under a container's limit and `ulimit -v` too."""
    used = psutil.Process().memory_info()
    room = [psutil.virtual_memory().available]
    if limit := address_limit():
        room.append(limit - used.vms - _RESERVE - _RESERVE_PER_CORE * cpu_count())
    for file in _CGROUP_LIMITS:
        if file.exists() and (text := file.read_text().strip()).isdigit():
            room.append(int(text) - used.rss)
    return max(0, min(room))


@contextmanager
def within_memory() -> Iterator[None]:
    """Also a decorator. Where an estimate fell short, running out of memory is still a one-line refusal."""
    try:
        yield
    except MemoryError as error:
        raise TooLargeError(f"Out of memory. {FEWER_REQUESTS}") from error


def require_memory(needed: float, work: str, mend: str = FEWER_REQUESTS) -> None:
    if needed > (room := available_memory()):
        raise TooLargeError(
            f"{work} needs about {needed / 1e9:.3g} GB, and {room / 1e9:.3g} GB is free. {mend}"
        )
