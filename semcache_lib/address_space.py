"""Under `ulimit -v`, libraries that reserve addresses far beyond what they use are told to reserve fewer."""

import os
import sys


def address_limit() -> int | None:
    if sys.platform != "linux":
        return None
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if limit == resource.RLIM_INFINITY else limit


def economise() -> None:
    """Arrow's allocator reserves 1 GB, and each thread some 100 MB. Both are settled on import."""
    if limit := address_limit():
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        for name in ("OPENBLAS_NUM_THREADS", "LOKY_MAX_CPU_COUNT"):
            os.environ.setdefault(name, str(max(1, limit // 10**9)))
