"""The GPU, which is used if the sentence-transformers extra is installed."""

import ctypes
import sys
from functools import cache
from importlib.util import find_spec


@cache
def device() -> str | None:
    """The torch device to work on, or None. CUDA_VISIBLE_DEVICES="" hides the GPU."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None  # with no driver, the seconds that importing torch takes are saved
    if not find_spec("sentence_transformers"):
        return None
    import torch

    return "cuda" if torch.cuda.is_available() else None
