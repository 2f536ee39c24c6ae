"""Files of ready-made vectors. Nothing here unpickles, whatever a file is called."""

import errno
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from ..address_space import address_limit
from ..errors import SemcacheError
from ..memory import require_memory
from .downloads import first_line
from .limits import check_rows


def read_artifact(path: Path, limit: int | None) -> tuple[pd.DataFrame, np.ndarray]:
    """The paper's HDF5 layout, in which `text` may run on past the last vector."""
    try:
        with h5py.File(path, locking=False) as file:
            if "normalized_embeds" not in file and "embeds" not in file:
                raise SemcacheError(
                    f"{path.name} has no normalized_embeds or embeds. Store the vectors under that name."
                )
            stored = file["normalized_embeds" if "normalized_embeds" in file else "embeds"]
            rows = min(len(stored), limit or len(stored))
            check_rows(rows, path.name)
            require_memory(stored.nbytes * rows / max(1, len(stored)), f"Reading {path.name}")
            vectors = stored[:limit]
            if "text" not in file:
                return pd.DataFrame(index=range(len(vectors))), vectors
            texts = file["text"].asstr("utf-8", "replace")[: len(vectors)]
    except SemcacheError:
        raise
    except (OSError, KeyError, RuntimeError, TypeError, ValueError, AttributeError) as error:
        raise SemcacheError(
            f"Cannot read {path.name} as vectors and texts ({first_line(error)}). Copy or make it again."
        ) from error
    if texts.shape != (len(vectors),):
        raise SemcacheError(
            f"{path.name} has {len(vectors):,} vectors but {texts.size:,} texts. Give one for each."
        )
    return pd.DataFrame({"text": texts}), vectors


def read_npy(path: Path, limit: int | None) -> np.ndarray:
    """Mapped, not read. Under `ulimit -v` a map counts in full, so there only the first rows are mapped."""
    npy = np.lib.format
    try:
        with path.open("rb") as file:
            read_header = (
                npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            )
            shape, by_column, dtype = read_header(file)
            if dtype.hasobject or not shape:
                raise ValueError("it holds Python objects, or one number")
            if limit and address_limit() and not by_column:
                shape = (min(limit, shape[0]), *shape[1:])
            return np.memmap(file, dtype, "r", file.tell(), shape, "F" if by_column else "C")
    except (OSError, ValueError) as error:
        if getattr(error, "errno", None) == errno.ENOMEM:
            raise MemoryError from error
        raise SemcacheError(
            f"Cannot read {path.name} ({first_line(error)}). Save one 2-D array of numbers with numpy.save."
        ) from error
