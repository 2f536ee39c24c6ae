"""How much memory is free, and the refusal of work that would not fit."""

from pathlib import Path

import psutil

from .errors import TooLargeError

_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_memory() -> int:
    """Bytes that this process may still allocate, under a container's limit and `ulimit -v` too."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(limit - used.vms)
    if _CGROUP_LIMIT.exists() and (text := _CGROUP_LIMIT.read_text().strip()).isdigit():
        room.append(int(text) - used.rss)
    return max(0, min(room))


def require_memory(needed: float, work: str, requests: int) -> None:
    """Refuse work that would not fit. What it needs is taken to grow as the square of the requests."""
    if needed > (room := available_memory()):
        fitting = int(0.9 * requests * (room / needed) ** 0.5)
        raise TooLargeError(
            f"{work} needs about {needed / 1e9:.3g} GB, and {room / 1e9:.3g} GB is free. "
            f"Use a smaller distance, or at most about {fitting:,} requests."
        )
